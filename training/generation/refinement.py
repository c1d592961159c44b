"""LEO's five refinements of what a model wrote, against the whole scene graph.

As in the paper they match patterns. A claim is corrected only where the graph settles it: "How many
chairs are by the window?" is left as it was answered.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection
from difflib import SequenceMatcher

from leo_ros.perception.vocabulary import plural, vocabulary
from leo_ros_training.datasets.graphs import Graph
from leo_ros_training.generation.prompts import Exchange
from leo_ros_training.metrics.text import NUMBERS

REWRITES = 2
_ALIKE = 0.7
_ID = re.compile(r"(?<=[^\W\d]{2})-(\d+)\b")
_NEGATIVE = re.compile(
    r"^\W*(?:unknown|n/a|unclear)\W*$|scene graph|\bthe (?:given |provided )?list\b"
    r"|\bno (?:mention|information)\b|\bnot (?:mentioned|specified|provided|listed)\b"
    r"|\b(?:cannot|can't|unable to) (?:be )?(?:determine|tell|answer)|\bdo(?:n't| not) know\b",
    re.IGNORECASE,
)
_THING = r"(?P<thing>[a-z][a-z ]{0,40}?)"
_HERE = r"in (?:the|this) (?:room|scene|kitchen|bathroom|bedroom|office|living room)"
_NUMBER = rf"\b(?P<number>\d{{1,4}}|{'|'.join(NUMBERS.values())})\b"
_HOW_MANY = re.compile(
    rf"how many {_THING}(?: are there| are| can you see| do you see)?(?: {_HERE}| here)?\W*", re.I
)
_IS_THERE = re.compile(
    rf"(?:is there|are there|do you see|can you (?:see|find)) (?:an? |any )?{_THING}"
    rf"(?: {_HERE}| here|(?P<where> (?:on|in|under|near|by|next to|behind|above) .*))?\W*",
    re.I,
)
_THERE_ARE = re.compile(rf"(?P<there>\bthere) (?:are|is) {_NUMBER} {_THING}(?= {_HERE}\b)", re.I)
_DENIAL = re.compile(r"^\W*no\b|\b(?:is|are) no\b|(?:n't|not) (?:see|find|any)\b", re.I)


class Refiner:
    def __init__(
        self, graph: Graph, labels: Collection[str], rewrite: Callable[[str], str]
    ) -> None:
        """`labels` are those of all graphs: a phrase that is no known thing is never denied."""
        self.graph, self._rewrite = graph, rewrite
        self._known = {form: name for name in labels for form in (plural(name), name)}
        self.changes: Counter[str] = Counter()

    def __call__(self, exchange: Exchange, short: bool = False) -> Exchange | None:
        """Corrected, or None if it is of no use. A `short` answer is a few words."""
        if _NEGATIVE.search(exchange.answer):
            self.changes["negative"] += 1
            return None
        question, answer = (self._without_ids(x) for x in (exchange.question, exchange.answer))
        if question is None or answer is None:
            return None
        if found := _HOW_MANY.fullmatch(question):
            answer = self._counted(found["thing"].lower(), answer, short)
        elif found := _IS_THERE.fullmatch(question):
            answer = self._existing(found["thing"].lower(), bool(found["where"]), answer, short)
        return Exchange(question, exchange.thoughts, _THERE_ARE.sub(self._recounted, answer))

    def named(self, thoughts: str) -> list[int]:
        """The graph's objects among the thoughts."""
        ids = dict.fromkeys(map(int, _ID.findall(thoughts)))
        return [id for id in ids if id in self.graph.nodes and self.graph.name(id) in thoughts]

    def count(self, thing: str) -> int | None:
        """None if the phrase is no known thing. An office chair is a chair, and a couch a sofa."""
        covered = vocabulary().names.get(thing, ())
        names = {self._known[thing]} if thing in self._known else set()
        if len(covered) == 1:  # Not a group, such as furniture: a graph may have other members.
            names |= {name for name, labels in vocabulary().names.items() if labels == covered}
        endings = tuple(f" {name}" for name in names)
        found = sum(f" {node.label}".endswith(endings) for node in self.graph.nodes.values())
        return found if names else None

    def _without_ids(self, text: str) -> str | None:
        if (bare := _ID.sub("", text)) == text:
            return text
        self.changes["ids"] += 1
        for _ in range(REWRITES):
            new = self._rewrite(text)
            # A weak model answers the text, or repeats the example, in place of rewriting it.
            alike = SequenceMatcher(None, bare, new, autojunk=False).ratio() >= _ALIKE
            if alike and new.count("?") == text.count("?") and not _ID.search(new):
                return new
        return None

    def _counted(self, thing: str, answer: str, short: bool) -> str:
        said = re.search(_NUMBER, answer, re.I)
        if (count := self.count(thing)) is None:
            return answer
        word = NUMBERS.get(count, str(count))
        if said and said["number"].lower() in (word, str(count)):
            return word if short else answer
        self.changes["counting"] += 1
        return word if short else f"There {self._amount(count, thing)} in the room."

    def _recounted(self, claim: re.Match[str]) -> str:
        count = self.count(thing := claim["thing"].lower())
        if count is None or claim["number"].lower() in (NUMBERS.get(count), str(count)):
            return claim[0]
        self.changes["counting"] += 1
        return f"{claim['there']} {self._amount(count, thing)}"

    def _amount(self, count: int, thing: str) -> str:
        if count != 1:
            return f"are {NUMBERS.get(count, count) if count else 'no'} {plural(thing)}"
        names = (*self._known.values(), *vocabulary().names)
        return f"is one {next((x for x in names if x != thing == plural(x)), thing)}"

    def _existing(self, thing: str, placed: bool, answer: str, short: bool) -> str:
        count = self.count(thing)
        denied = _DENIAL.search(answer) and not answer.lower().startswith("yes")
        if count == 0 and not denied:
            self.changes["existence"] += 1
            return "no" if short else f"No, there {self._amount(0, thing)} in the room."
        if count and denied and not placed:
            self.changes["non_existence"] += 1
            return "yes" if short else f"Yes, there {self._amount(count, thing)} in the room."
        return answer
