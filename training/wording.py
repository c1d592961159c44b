"""Draws sentences, with their meaning, from the grammar in `grammar/`.

A rule is `name:` followed by indented options, each with an optional weight (`3* ...`):

    (a|b|)          one of these, or nothing
    <rule>          another rule; <rule:target> and <rule:anchor> speak of that role instead
    $color          a word that the caller supplies for the current role
    {noun ...}      tags the words inside, for the current role
    @relation=left  a decision about the sentence
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from leo_ros.models.leo.query import CHOICES, Query, assemble
from leo_ros.perception.vocabulary import words

Filler = Callable[[str, str], str]
"""(slot, role) to the text that stands there."""
_SYMBOL = re.compile(r"[()|}]|\{\w+|<[\w:]+>|[^\s()|{}]+")
_ARTICLES = ("the", "a", "an")


@dataclass
class Sentence:
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    choices: dict[str, str] = field(default_factory=lambda: {k: v[0] for k, v in CHOICES.items()})

    @property
    def query(self) -> Query:
        return assemble(self.words, self.tags, self.choices)


def _parse(symbols: Iterator[str]) -> list[list[Any]]:
    """The options up to the closing bracket; an item is a symbol or (opening bracket, options)."""
    options: list[list[Any]] = [[]]
    for symbol in symbols:
        if symbol in ")}":
            break
        if symbol == "|":
            options.append([])
        else:
            options[-1].append((symbol, _parse(symbols)) if symbol[0] in "({" else symbol)
    return options


@cache
def _rules() -> dict[str, list[list[Any]]]:
    rules: dict[str, list[list[Any]]] = {}
    for file in sorted((Path(__file__).parent / "grammar").glob("*.txt")):
        for name, body in re.findall(r"^(\w+):\n((?:  .*\n)+)", file.read_text(), re.MULTILINE):
            rules[name] = [
                option
                for weight, line in re.findall(r"^  (?:(\d+)\*)?(.*)", body, re.MULTILINE)
                for option in _parse(iter(_SYMBOL.findall(line))) * int(weight or 1)
            ]
    return rules


def draw(rule: str, fill: Filler, rng: Random) -> Sentence:
    sentence = Sentence()

    def expand(options: list[list[Any]], role: str, tag: str) -> None:
        for item in rng.choice(options):
            if isinstance(item, tuple):
                expand(item[1], role, tag if item[0] == "(" else f"{role}.{item[0][1:]}")
            elif item[0] == "<":
                name, _, other = item[1:-1].partition(":")
                expand(
                    _rules()[name], f"{role}_anchor" if other == "anchor" else other or role, tag
                )
            elif item[0] == "@":
                key, value = item[1:].split("=")
                sentence.choices[key if key in CHOICES else f"{role}.{key}"] = value
            else:
                said = words(fill(item[1:], role) if item[0] == "$" else item)
                sentence.words += said
                sentence.tags += [tag] * len(said)

    expand(_rules()[rule], "thing", "none")
    for index, following in enumerate(sentence.words[1:]):
        if sentence.words[index] == "a" and following[0] in "aeiou":
            sentence.words[index] = "an"
    return sentence


def roughen(sentence: Sentence, rng: Random) -> Sentence:
    """The same sentence as people type it: some lose articles or punctuation, some gain a typo."""
    no_articles, no_marks, typos = rng.random() < 0.1, rng.random() < 0.15, rng.random() < 0.15
    kept = [
        (_mistype(word, rng) if typos and rng.random() < 0.12 else word, tag)
        for word, tag in zip(sentence.words, sentence.tags, strict=True)
        if not (no_articles and word in _ARTICLES) and not (no_marks and word in ",.?!;:")
    ]
    return Sentence([word for word, _ in kept], [tag for _, tag in kept], sentence.choices)


def _mistype(word: str, rng: Random) -> str:
    if len(word) < 3:
        return word
    at = rng.randrange(1, len(word) - 1)
    start, letter, rest = word[:at], word[at], word[at + 1 :]
    return start + rng.choice([rest, letter * 2 + rest, rest[0] + letter + rest[1:]])
