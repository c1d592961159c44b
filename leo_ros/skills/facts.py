"""What the scene graph holds on a question: notes for the LLM, and an answer of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leo_ros.models.leo.query import MOTIONS, PLANS, Query
from leo_ros.perception.vocabulary import plural, vocabulary
from leo_ros.skills import manipulation
from leo_ros.skills.grounding import Absent, CannotTell, Grounder

Notes = list[str | int]
"""Text, and indices that stand for the tokens of those objects."""
COUNTED = ("count", "exists", "more", "fewer")
_MOST_KINDS, _MOST_STEPS, _MOST_TOKENS = 10, 6, 12
WORDING = {
    "left": "left of", "right": "right of", "front": "in front of", "near": "next to",
    "between": "next to",
}  # fmt: skip
_REMARKS = {
    "unknown": "I cannot tell that from what I see.",
    "greet": "Hello. Ask me about what I see.",
    "thanks": "You are welcome.",
    "help": "I answer questions about the objects I see, and work out how to move them.",
    "no_motion": "Understood. I will not move anything.",
    "unsupported": "I can only pick up, place and push things.",
    "go": "I do not drive in answer to a question.",
    "several": "Please give me one instruction at a time.",
}
_NEEDS = {
    "plan_meal": ("tableware", "cutlery", "food", "drink", "bowl"),
    "plan_work": ("stationery", "laptop", "keyboard", "mouse", "tablet"),
    "plan_repair": ("tool",),
    "plan_clean": ("cleaning supplies", "soap", "bucket"),
}
_STORAGE = ("box", "basket", "tray", "bucket", "plastic tub", "bowl")


@dataclass(frozen=True)
class Facts:
    notes: Notes
    statement: str
    """The answer in the graph's own words: the training target, and what a wrong answer becomes."""
    subjects: tuple[int, ...] = ()
    """Indices of the objects that the answer is about."""


def remark(intent: str) -> str:
    return _REMARKS[intent]


def gather(query: Query, grounder: Grounder, shapes: Sequence[str]) -> Facts:
    """`shapes` names the shape of every object."""
    if query.intent in _REMARKS:
        return Facts([query.intent], remark(query.intent))
    try:
        return _Reporter(grounder, shapes).report(query)
    except Absent as absent:
        return Facts([f"absent: {absent.name}"], str(absent))
    except CannotTell as reason:
        return Facts([f"say: {reason}"], str(reason))


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _centimetres(metres: float) -> int:
    return max(round(metres * 100), 0)


class _Reporter:
    """Each clause goes to `notes` in brief, and comes back in words."""

    def __init__(self, grounder: Grounder, shapes: Sequence[str]) -> None:
        self.grounder, self.graph, self.shapes = grounder, grounder.graph, shapes
        self.notes: Notes = []
        self.subjects: list[int] = []

    def report(self, query: Query) -> Facts:
        intent = "plan_move" if query.intent in MOTIONS else query.intent
        self.notes.append("plan:" if intent in PLANS else f"{intent}:")
        if intent in COUNTED:
            statement = self.tally(query)
        elif intent in _NEEDS:
            statement = self.plan_fetch(intent)
        else:
            statement = getattr(self, intent)(query)
        return Facts(self.notes, statement, tuple(dict.fromkeys(map(int, self.subjects))))

    def note(self, text: str) -> str:
        self.notes.append(text)
        return text

    def called(self, index: int, count: int = 1) -> str:
        item = self.graph.objects[index]
        number = self.note(str(count)) if count > 1 else ""
        self.notes.append(int(index))
        label = self.note(plural(item.label) if count > 1 else item.label)
        return " ".join(filter(None, [number, item.color, label]))

    def find(self, query: Query) -> list[int]:
        self.subjects = list(self.grounder.find(query.thing))
        return self.subjects

    def kinds(self, indices: Iterable[int]) -> list[list[int]]:
        groups = defaultdict(list)
        for index in indices:
            groups[self.graph.objects[index].color, self.graph.objects[index].label].append(index)
        return list(groups.values())

    def inventory(self, indices: Iterable[int], article: bool) -> str:
        groups, parts = self.kinds(indices), []
        for group in groups[:_MOST_KINDS]:
            name = self.called(group[0], len(group))
            parts.append(
                f"a{'n' * (name[0] in 'aeiou')} {name}" if article and not group[1:] else name
            )
        if rest := sum(map(len, groups[_MOST_KINDS:])):
            parts.append(self.note(f"{rest} more"))
        return _listed(parts)

    def beside(self, index: int, other: int) -> str:
        relation = self.graph.relation(index, other)
        return f"{self.note(WORDING.get(relation, relation))} the {self.called(other)}"

    def bearing(self, index: int) -> str:
        ahead, left, _ = self.graph.centers[index]
        side = "on my left" if left > 0 else "on my right"
        side = "behind me" if ahead < 0 else "straight ahead" if abs(left) < 0.08 * ahead else side
        away = _centimetres(float(np.linalg.norm(self.graph.centers[index])))
        return f"{self.note(f'{away} cm')} away {self.note(side)}"

    def tally(self, query: Query) -> str:
        def members(select: str, role: str) -> int:
            try:
                found = getattr(self.grounder, select)(getattr(query, role)).tolist()
            except Absent:
                found = []
            self.subjects += found
            self.notes += found if len(found) <= _MOST_TOKENS else [str(len(found))]
            return len(found)

        if query.intent == "count":
            return str(members("every", "thing"))
        margin = members("confirm", "thing")
        if query.intent != "exists":
            self.note("than")
            margin -= members("every", "target")
        return "yes" if (margin < 0 if query.intent == "fewer" else margin > 0) else "no"

    def color(self, query: Query) -> str:
        examples = {self.graph.objects[index].color: int(index) for index in self.find(query)}
        if "" in examples:
            raise CannotTell("I cannot tell colours with this sensor.")
        self.notes += examples.values()
        return _listed(list(examples))

    def shape(self, query: Query) -> str:
        examples = {self.shapes[index]: int(index) for index in self.find(query)}
        self.notes += examples.values()
        return _listed(list(examples))

    def name(self, query: Query) -> str:
        if query.thing.relation != "none" and not len(self.grounder.every(query.thing)):
            return "nothing"
        thing = query.thing
        # "What is on my left?" asks for all of it, where "what is left of the mug?" asks for one.
        thing = thing if thing.anchors else replace(thing, quantity="all")
        return self.inventory(self.find(replace(query, thing=thing)), article=False)

    def where(self, query: Query) -> str:
        found, sentences = self.find(query), []
        reference = self.grounder.find(query.target)[0] if query.target.terms else None
        for index in found[:3]:
            name = self.called(index)
            other = self.graph.landmark(index) if reference in (None, index) else reference
            clauses = [] if other is None else [self.beside(index, other)]
            clauses += [self.bearing(index)] if reference is None or not clauses else []
            sentences.append(f"{'One' if found[1:] else 'The'} {name} is {', '.join(clauses)}.")
            self.note(";")
        if found[3:]:
            sentences.append(f"There are {self.note(f'{len(found)} in all')}.")
        return " ".join(sentences)

    def size(self, query: Query) -> str:
        index = self.nearest_of(query)
        name = self.called(index)
        edges = " by ".join(str(max(_centimetres(edge), 1)) for edge in self.graph.sizes[index, :2])
        height = str(_centimetres(self.graph.sizes[index, 2]))
        return f"The {name} is about {self.note(f'{edges} cm')}, and {self.note(height)} cm tall."

    def distance(self, query: Query) -> str:
        index, other = self.nearest_of(query), np.zeros(3)
        if query.target.terms:
            others = self.grounder.find(query.target)
            self.subjects.append(others[self.graph.gaps[index, others].argmin()])
            other = self.graph.centers[self.subjects[-1]]
        metres = float(np.linalg.norm(self.graph.centers[index] - other))
        return f"about {self.note(f'{_centimetres(metres)} cm')}"

    def describe(self, query: Query) -> str:
        index = self.nearest_of(query)
        name = self.called(index)
        across = self.note(f"{max(_centimetres(self.graph.sizes[index].max()), 1)} cm")
        other = self.graph.landmark(index)
        place = self.bearing(index) if other is None else self.beside(index, other)
        return f"The {name} is {self.shapes[index]} and about {across} across. It is {place}."

    def nearest_of(self, query: Query) -> int:
        nearest = min(self.find(query), key=lambda i: float(np.linalg.norm(self.graph.centers[i])))
        self.subjects = [nearest]
        return nearest

    def scene(self, _: Query) -> str:
        self.subjects = list(np.argsort(-self.graph.bulk, kind="stable"))
        if not self.subjects:
            return "I see no objects."
        sentences = [f"I see {self.inventory(self.subjects, article=True)}."]
        for index in np.flatnonzero(self.graph.held.any(axis=1))[:2]:
            self.note(";")
            holder = self.graph.landmark(index)
            assert holder is not None
            sentences.append(f"The {self.called(index)} is {self.beside(index, holder)}.")
        return " ".join(sentences)

    def steps(self, moves: list[tuple[int, str, int | None]]) -> str:
        """A move is an object, where it goes, and the object that this refers to, if any."""
        if not moves:
            return "There is nothing to do."
        lines = []
        for number, (index, placement, other) in enumerate(moves[:_MOST_STEPS], 1):
            self.subjects += [index] if other is None else [index, other]
            name = self.called(index)
            where = self.note(WORDING.get(placement, placement))
            where += "" if other is None else f" the {self.called(other)}"
            lines.append(f"{number}. Put the {name} {where}.")
            self.note(";")
        if moves[_MOST_STEPS:]:
            lines.append(f"Do the same with {self.note(f'{len(moves) - _MOST_STEPS} more')}.")
        return " ".join(lines)

    def plan_move(self, query: Query) -> str:
        moves = manipulation.moves(query, self.grounder)
        place = "in the gripper" if query.intent == "pick" else "on the table"
        return self.steps([(i, place if j is None else query.placement, j) for i, j in moves])

    def plan_tidy(self, _: Query) -> str:
        graph = self.graph
        stores = [i for i, item in enumerate(graph.objects) if item.label in _STORAGE]
        loose = (graph.bulk < 0.5) & ~graph.held[:, stores].any(axis=1)
        movable = [i for i in np.flatnonzero(loose).tolist() if i not in stores]
        store = max(stores, key=lambda i: graph.radii[i], default=None)
        fitting = [store is not None and graph.radii[i] < graph.radii[store] for i in movable]
        return self.steps(
            [
                (i, "in", store) if fits else (i, "aside", None)
                for i, fits in zip(movable, fitting, strict=True)
            ]
        )

    def plan_fetch(self, intent: str) -> str:
        wanted = {label for name in _NEEDS[intent] for label in vocabulary().names[name]}
        useful = [i for i, item in enumerate(self.graph.objects) if item.label in wanted]
        if not useful:
            raise CannotTell("I see nothing here for that.")
        return self.steps([(index, "within reach", None) for index in useful])
