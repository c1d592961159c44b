"""What the model is asked to write, with a worked example of each, and how its reply is read."""

from __future__ import annotations

import re
from typing import NamedTuple

from leo_ros_training.generation.chat import Reply


class Brief(NamedTuple):
    system: str
    examples: tuple[tuple[str, str], ...] = ()
    keys: tuple[str, str] | None = None
    """What opens a question and an answer. None: the reply is one text."""


class Exchange(NamedTuple):
    question: str
    thoughts: str
    answer: str


def exchanges(brief: Brief, reply: Reply) -> list[Exchange]:
    """Those that are complete. Numbering and bold type around the keys are passed over."""
    if brief.keys is None:
        return [Exchange("", "", reply.text.strip())] if reply.whole and reply.text.strip() else []
    ask, answer = (key.lower() for key in brief.keys)
    opening = rf"(?im)^[ \t*#\d.)-]*({ask}|thoughts|{answer})(?: \d+)?\**:\**"
    parts = re.split(opening, reply.text)[1 : None if reply.whole else -2]
    found, fields = [], dict[str, str]()
    for key, text in zip(map(str.lower, parts[::2]), parts[1::2], strict=True):
        fields = {key: text.strip()} if key == ask else fields | {key: text.strip()}
        if key == answer:
            if fields.get(ask) and fields[answer]:
                found.append(Exchange(fields[ask], fields.get("thoughts", ""), fields[answer]))
            fields = {}
    return found


_GRAPH = (
    "You are given a room as a list of its objects. Each line has an object's label and number, "
    "its attributes in brackets, and where it is. Write as someone who stands in the room and sees "
    "it. Say only what the list supports, and never mention the list. "
)
_THOUGHTS = (
    "Before each answer, write a Thoughts line with the label and number of every object that the "
    "answer rests on. Numbers such as chair-3 belong on that line only."
)
_ROOM = """\
floor-1 (wooden)
desk-2 (white, rectangular): standing on floor-1
chair-3 (black): standing on floor-1; in front of desk-2
chair-4 (grey, padded): standing on floor-1; to the left of desk-2
lamp-5 (metal, off): standing on desk-2
book-6 (red): lying on floor-1; close by chair-4"""
_LAMP = """\
Describe lamp-5.
desk-2 (white, rectangular)
lamp-5 (metal, off): standing on desk-2"""

SCENES = {
    "scene-captions": Brief(
        f"{_GRAPH}Describe the room in one paragraph: what is in it, how it is laid out, and what "
        "it may be used for. Leave out the objects' numbers.",
        (
            (
                _ROOM,
                "This is a small study with a wooden floor. A metal lamp stands on a white desk, "
                "with a black chair in front and a padded grey one to the left. A red book lies on "
                "the floor by the grey chair.",
            ),
        ),
    ),
    "object-captions": Brief(
        f"{_GRAPH}Describe the one object that is named first, in a sentence or two: how it looks, "
        "and where it is among its neighbours. Leave out the objects' numbers.",
        ((_LAMP, "A metal lamp, switched off, stands on a white rectangular desk."),),
    ),
    "questions": Brief(
        f"{_GRAPH}Write up to ten varied questions, about looks, places, counts, and whether "
        f"something is there. Answer each in a few words. {_THOUGHTS}",
        (
            (
                _ROOM,
                "Question: How many chairs are in the room?\nThoughts: chair-3, chair-4\n"
                "Answer: two\n"
                "Question: What stands on the desk?\nThoughts: lamp-5, desk-2\nAnswer: a lamp\n"
                "Question: Is there a sofa in the room?\nThoughts: none\nAnswer: no\n"
                "Question: What colour is the book?\nThoughts: book-6\nAnswer: red",
            ),
        ),
        ("Question", "Answer"),
    ),
    "dialogues": Brief(
        f"{_GRAPH}Write one conversation of up to six rounds between a human and a helpful robot "
        f"in this room. The robot answers in whole sentences. {_THOUGHTS}",
        (
            (
                _ROOM,
                "Human: I have lost my book. Can you see it?\nThoughts: book-6, chair-4\n"
                "Robot: Yes, a red book is lying on the floor by the grey chair.\n"
                "Human: Is there enough light to read it?\nThoughts: lamp-5, desk-2\n"
                "Robot: The lamp on the desk is off. I can switch it on for you.",
            ),
        ),
        ("Human", "Robot"),
    ),
    "plans": Brief(
        f"{_GRAPH}Think of up to three household tasks that can be done with these objects, and "
        f"give each a plan of at most ten numbered steps. {_THOUGHTS}",
        (
            (
                _ROOM,
                "Task: Get the desk ready for reading\nThoughts: book-6, desk-2, lamp-5\n"
                "Plan:\n1. Pick up the red book from the floor.\n2. Lay it on the desk.\n"
                "3. Switch on the lamp.",
            ),
        ),
        ("Task", "Plan"),
    ),
}
WITHOUT_IDS = Brief(
    "Rewrite the text so that no object has a number after its name. Change nothing else, and "
    "reply with the new text alone.",
    (("beside sofa-12, under window-3", "beside a sofa, under a window"),),
)
ASPECTS = (
    "a detailed description of it",
    "recognition: its kind, colours, shape, or the number of its parts",
    "knowledge: its use, material, physics or history",
    "writing: a short text that it could inspire",
    "space: where its parts lie, relative to one another",
    "interaction: the steps by which a robot would handle it",
)
VIEWS = Brief(
    "The four pictures show one 3D object from its four sides. Write a question and its answer on "
    "each of the aspects that you are given, in their order. Whoever answers has the object but no "
    "pictures, so mention neither pictures nor views, and do not name the object in a question. "
    "Write each pair as two lines, which open with 'Question:' and 'Answer:'.",
    keys=("Question", "Answer"),
)
BOX = "[BOX]"
PARTS = Brief(
    "You are told a kind of object and some of its parts. Write up to three requests that a person "
    "might make of a robot, which need all of just those parts to be found. Each answer names the "
    f"parts, and has {BOX} once, where their position belongs. Never write coordinates.",
    (
        (
            "Object: microwave\nParts: 1 door",
            "Question: I want to put my soup in. What has to be opened?\n"
            f"Answer: Open the door, which is at {BOX}.\n"
            f"Question: Show me its door.\nAnswer: The door is at {BOX}.",
        ),
    ),
    ("Question", "Answer"),
)
