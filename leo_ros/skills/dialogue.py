"""What a conversation remembers, so that "what colour is it?" and "and the blue ones?" work."""

from __future__ import annotations

from dataclasses import dataclass, replace

from leo_ros.models.leo.query import MOTIONS, Query, Term

_CONVERSATIONS, _TURNS = 256, 4


@dataclass(frozen=True)
class Memory:
    query: Query | None = None
    ids: tuple[int, ...] = ()
    """What a pronoun stands for."""
    turns: tuple[tuple[str, str], ...] = ()

    def complete(self, query: Query) -> Query:
        """Fills in what a follow-up leaves out."""
        if query.intent == "same":
            # A motion is never inferred from a fragment.
            if self.query is None or self.query.intent in MOTIONS:
                return Query("unknown")
            said, before = query.thing, self.query.thing
            thing = said if said.relation != "none" else replace(before, terms=said.terms)
            query = replace(self.query, thing=thing)
        elif query.intent != "count":
            return query
        if self.query is None or not self.query.thing.terms:
            return query
        earlier = self.query.thing.terms[0].noun
        terms = tuple(
            term if term.pronoun or term.noun else replace(term, noun=earlier)
            for term in query.thing.terms or (Term(pronoun=True),)
        )
        return replace(query, thing=replace(query.thing, terms=terms))

    def after(
        self, query: Query, ids: tuple[int, ...], turn: tuple[str, str] | None = None
    ) -> Memory:
        turns = (*self.turns, turn)[-_TURNS:] if turn else self.turns
        if query.intent in ("greet", "thanks", "help", "unknown"):
            return replace(self, turns=turns)
        # "Is it red?" "No." leaves "it" as it was.
        same_subject = not ids and any(term.pronoun for term in query.thing.terms)
        return Memory(query, self.ids if same_subject else ids, turns)

    def after_parts(self, ids: tuple[int, ...], turn: tuple[str, str]) -> Memory:
        """ "It" is then the object that has those parts, and no question is left to repeat."""
        return Memory(None, ids, (*self.turns, turn)[-_TURNS:])


class Conversations:
    """The memories of the most recent conversations, by name. The name None remembers nothing."""

    def __init__(self) -> None:
        self._memories: dict[str | None, Memory] = {}

    def __getitem__(self, name: str | None) -> Memory:
        return self._memories.get(name, Memory())

    def __setitem__(self, name: str | None, memory: Memory) -> None:
        if name is not None:
            self._memories.pop(name, None)
            self._memories[name] = memory
            if len(self._memories) > _CONVERSATIONS:
                del self._memories[next(iter(self._memories))]
