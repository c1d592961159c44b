"""The SROS 2 policy allows what docs/ros.md lists for each node, and no other way to move."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
POLICY = ROOT / "config" / "sros2_policy.xml"
SECTIONS = {
    "perception": "perception",
    "agent": "agent",
    "drive": "base",
    "moveit_arm": "Arm nodes",
}
VERBS = {"in": "subscribe", "out": "publish", "service": "reply", "action": "execute"}
OTHER_END = {"subscribe": "publish", "publish": "subscribe", "request": "reply", "call": "execute"}
STANDARD = {"/rosout", "/parameter_events", "/clock", "/diagnostics", "/tf", "/tf_static", "~/*"}


def allowed():
    """The pairs of verb and name of each enclave."""
    found = defaultdict(set)
    for enclave in ElementTree.parse(POLICY).iter("enclave"):
        for rule in enclave.iterfind("profiles/profile/*"):
            ((verb, _),) = rule.attrib.items()
            found[enclave.get("path").removeprefix("/leo/")] |= {(verb, x.text) for x in rule}
    return found


def documented(enclave):
    page = (ROOT / "docs" / "ros.md").read_text()
    section = page.split(f"\n## {SECTIONS[enclave]}\n")[1].split("\n## ")[0]
    rows = re.findall(rf"(?m)^\|([^|]+)\| ({'|'.join(VERBS)})(?:s|, latched)? \|", section)
    return {(VERBS[way], name) for names, way in rows for name in re.findall("`(.+?)`", names)}


@pytest.mark.parametrize("enclave", SECTIONS)
def test_a_node_may_do_all_that_the_manual_lists(enclave):
    assert len(documented(enclave)) > 5 and not documented(enclave) - allowed()[enclave]


def test_anything_more_is_the_other_end_of_what_the_manual_lists():
    listed = set().union(*map(documented, SECTIONS))
    for enclave, rules in allowed().items():
        own = documented(enclave) if enclave in SECTIONS else set()
        for verb, name in rules - own:
            foreign = name in STANDARD or name in ("camera/*", "navigate_to_pose")
            assert foreign or (OTHER_END.get(verb), name) in listed, (enclave, verb, name)


@pytest.mark.parametrize(
    ("verb", "name", "enclaves"),
    [
        ("publish", "cmd_vel", {"drive"}),
        ("call", "navigate_to_pose", {"drive"}),
        ("publish", "leo/base/command", {"agent"}),
        ("request", "leo/arm/command", {"agent"}),
        ("publish", "leo/arm/heartbeat", {"agent"}),
        ("publish", "leo/scene", {"perception"}),
        ("call", "leo/manipulate", {"operator"}),
        ("request", "leo/resume", {"operator"}),
        ("subscribe", "camera/*", {"perception", "drive"}),
        ("publish", "/tf", set()),
    ],
)
def test_who_may(verb, name, enclaves):
    assert {each for each, rules in allowed().items() if (verb, name) in rules} == enclaves


def test_the_nodes_have_the_names_that_the_policy_gives_them():
    for enclave in SECTIONS:
        profile = ElementTree.parse(POLICY).find(f".//enclave[@path='/leo/{enclave}']//profile")
        source = (ROOT / "leo_ros" / "nodes" / f"{enclave}.py").read_text()
        assert f'__init__("{profile.get("node")}")' in source


def test_sros2_accepts_it():
    policy = pytest.importorskip("sros2.policy", reason="sros2 comes with an official ROS 2")
    assert len(policy.load_policy(POLICY).find("enclaves")) == len(allowed())
