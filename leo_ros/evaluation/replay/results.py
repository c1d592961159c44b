"""A replay's results as one JSON value, and what is made of that: comparisons, text and JUnit."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from leo_ros.errors import InputError

FORMAT, VERSION = "leo_ros.replay", 1
Results = dict[str, Any]


def load_results(path: Path) -> Results:
    try:
        results = json.loads(path.read_bytes())
        if (results["format"], results["version"]) != (FORMAT, VERSION):
            found = f"{results['format']} {results['version']}"
            raise InputError(f"{path} is {found}; this release reads {FORMAT} {VERSION}")
        compare(results, results)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} does not hold what leo replay --results writes") from error
    return dict(results)


def compare(old: Results, new: Results) -> dict[str, Any]:
    """Tasks are paired by name. Only one that passed and now fails is a regression."""
    before, after = ({task["name"]: task for task in run["tasks"]} for run in (old, new))
    changes = []
    for name in after | before:
        was, now = (run.get(name, {"status": "absent", "got": ""}) for run in (before, after))
        change = {
            ("passed", "failed"): "regressed",
            ("failed", "passed"): "fixed",
        }.get((was["status"], now["status"]), "changed")
        change = "added" if name not in before else "removed" if name not in after else change
        if (was["status"], was["got"]) != (now["status"], now["got"]):
            changes.append({"name": name, "change": change, "was": was["got"], "now": now["got"]})
    order = ("regressed", "fixed", "removed", "added", "changed")
    figures = [_figures(run) for run in (old, new)]
    return {
        "regressions": sum(each["change"] == "regressed" for each in changes),
        "changes": sorted(changes, key=lambda each: order.index(each["change"])),
        "figures": {
            name: {"was": figures[0][name], "now": value}
            for name, value in figures[1].items()
            if name in figures[0]
        },
    }


def comparison_text(comparison: dict[str, Any]) -> str:
    rows = [f"{'':22}{'was':>9}{'now':>9}"]
    rows += ["{:22}{was:9.4g}{now:9.4g}".format(k, **v) for k, v in comparison["figures"].items()]
    for each in comparison["changes"]:
        rows.append(printable(f"{each['change'].upper():9} {each['name']}"))
        rows += [printable(f"{key:>13}: {each[key]}") for key in ("was", "now") if each[key]]
    return "\n".join([*rows, f"Regressions: {comparison['regressions']}"])


def results_text(results: Results) -> str:
    frames, rows = results["frames"], []
    for task in results["tasks"]:
        rows.append(f"{task['status'].upper():8}{task['kind']:12} {task['name']}")
        if task["status"] == "failed":
            rows += [f"{key:>19}: {task[key]}" for key in ("expected", "got")]
    rows += [""] * bool(rows)
    for kind, score in results["scores"].items():
        needed = "" if score["threshold"] is None else f", {score['threshold']:.0%} needed"
        rows.append(f"{kind:12}{score['passed']:4} of {score['total']} passed{needed}")
    rows += [f"{role:12} {topic}" for role, topic in results["topics"].items()]
    rows.append(
        f"Mapped {frames['mapped']} of {frames['recorded']} frames in {results['frame_id']}, "
        f"at {results['timing']['realtime_factor']:.1f}x real time"
    )
    if results["comparison"]:
        rows += ["", *comparison_text(results["comparison"]).splitlines()]
    if results["tasks"]:
        rows.append("PASSED" if results["passed"] else "FAILED")
    return "\n".join(map(printable, rows))


def junit(results: Results) -> bytes:
    """A test case for each task, in a class for each kind."""
    tasks = results["tasks"]
    totals = {
        "tests": str(len(tasks)),
        "failures": str(sum(task["status"] == "failed" for task in tasks)),
        "errors": "0",
        "time": f"{results['timing']['seconds']:.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    skipped = str(sum(task["status"] == "skipped" for task in tasks))
    suite = ElementTree.SubElement(
        root, "testsuite", totals, name=printable(results["recording"]), skipped=skipped
    )
    for task, ms in zip(tasks, results["timing"]["tasks_ms"], strict=True):
        name, group = printable(task["name"]), f"leo_replay.{task['kind']}"
        case = ElementTree.SubElement(
            suite, "testcase", name=name, classname=group, time=f"{ms / 1000:.3f}"
        )
        if tag := {"failed": "failure", "skipped": "skipped"}.get(task["status"]):
            message = printable(f"expected {task['expected']}; got {task['got']}")
            ElementTree.SubElement(case, tag, message=message).text = message
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def printable(text: str) -> str:
    """XML cannot hold control characters, and a terminal would obey them."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def _figures(results: Results) -> dict[str, float]:
    figures = {f"{kind} score": score["share"] for kind, score in results["scores"].items()}
    figures |= {"objects": len(results["objects"]), "frames mapped": results["frames"]["mapped"]}
    stages = results["timing"]["stages"].items()
    figures |= {f"{name}, median ms": stage["median_ms"] for name, stage in stages}
    return {name: float(value) for name, value in figures.items()}
