"""The report: one HTML page that needs no other file and no network."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Curve:
    """One skill's scores, from 0 to 1, at rising strengths of one corruption."""

    skill: str
    corruption: str
    strengths: Sequence[float]
    scores: Sequence[float]
    unit: str = ""
    """What the strengths measure."""


def page(
    title: str,
    curves: Sequence[Curve] = (),
    facts: Mapping[str, object] | None = None,
    replay: Mapping[str, Any] | None = None,
) -> str:
    """`facts` are listed under the title. `replay` comes from `exhibits`."""
    charts = defaultdict(list)
    for curve in curves:
        charts[curve.corruption].append(curve)
    skills = list(dict.fromkeys(curve.skill for curve in curves))
    return _TEMPLATES.get_template("report.html").render(
        title=title, charts=charts, skills=skills, facts=facts or {}, replay=replay
    )
