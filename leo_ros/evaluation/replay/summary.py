"""Scores a finished session against its thresholds, as the value that docs/replay.md describes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from leo_ros.evaluation.replay.judge import expectation
from leo_ros.evaluation.replay.regions import rounded
from leo_ros.evaluation.replay.results import FORMAT, VERSION, Results, compare
from leo_ros.evaluation.replay.session import Outcome, Session
from leo_ros.evaluation.replay.tasks import KINDS, Thresholds
from leo_ros.perception.scene import SceneObject


def summarise(session: Session, baseline: Results | None = None) -> Results:
    """Only `timing`, and the times in `comparison`, differ from one run to the next."""
    playback = session.playback
    outcomes = [session.outcomes[task] for task in session.settings.tasks]
    scores = _scores(outcomes, session.settings.thresholds)
    start, end = playback.start, min(playback.duration, playback.end)
    results: Results = {
        "format": FORMAT,
        "version": VERSION,
        "passed": all(score["met"] for score in scores.values()),
        "recording": playback.path.absolute().name,
        "profile": session.agent.profile.name,
        "duration": round(playback.duration, 3),
        "played": rounded([start, end]),
        "rate": playback.rate,
        "topics": playback.bag.topics.names if playback.bag else {},
        "frame_id": session.scene.frame_id,
        "frames": {
            "recorded": playback.offered,
            "unusable": playback.lost,
            "mapped": len(session.times),
        },
        "notes": playback.notes,
        "scores": scores,
        "tasks": [_task(outcome) for outcome in outcomes],
        "objects": [describe(thing) for thing in session.scene.objects],
        "timing": {
            "seconds": round(session.seconds, 3),
            "realtime_factor": round((end - start) / session.seconds, 2),
            "stages": {name: _latency(seconds) for name, seconds in session.stages.items()},
            "tasks_ms": rounded((1000 * outcome.seconds for outcome in outcomes), 1),
        },
        "comparison": None,
    }
    if baseline:
        results["comparison"] = compare(baseline, results)
        results["passed"] &= not results["comparison"]["regressions"]
    return results


def describe(thing: SceneObject) -> dict[str, Any]:
    geometry = {
        name: rounded(getattr(thing, name), 4) for name in ("center", "size", "orientation")
    }
    return {"id": int(thing.id), "label": thing.label, "color": thing.color, **geometry}


def _scores(outcomes: list[Outcome], thresholds: Thresholds) -> dict[str, dict[str, Any]]:
    scores: dict[str, dict[str, Any]] = {}
    for kind in ("overall", *KINDS):
        own = [o for o in outcomes if o.status != "skipped" and kind in ("overall", o.task.kind)]
        if own:
            passed, least = sum(o.status == "passed" for o in own), thresholds.of(kind)
            share = passed / len(own)
            scores[kind] = {"passed": passed, "total": len(own), "share": share}
            scores[kind] |= {"threshold": least, "met": share >= (least or 0) - 1e-9}
    return scores


def _task(outcome: Outcome) -> dict[str, Any]:
    task, time = outcome.task, outcome.frame_time
    return {
        "name": task.name,
        "kind": task.kind,
        "text": task.text,
        "at": task.at,
        "frame_time": None if time is None else round(time, 3),
        "status": outcome.status,
        "expected": expectation(task),
        "got": outcome.verdict.got,
        "object_ids": [int(id) for id in outcome.verdict.object_ids],
    }


def _latency(seconds: Sequence[float]) -> dict[str, float]:
    figures = rounded(1000 * np.percentile(seconds, (50, 95, 100)), 2)
    named = dict(zip(("median_ms", "p95_ms", "max_ms"), figures, strict=True))
    return {"count": len(seconds), **named, "seconds": round(sum(seconds), 3)}
