"""Damaged input gives a result, or the error that names its cause, and nothing else."""

import re
from contextlib import suppress

import fuzzing
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leo_ros import InputError, ModelError

BYTES = (b"\0", b"\1", b"\xff", b"\0\0\0\0", b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f", b"\0\0\xf8\x7f")
WORDS = (
    *(b"", b"0", b"-1", b"1.5", b"999", b"99999999999", b"1e999", b"NaN", b"null", b"true"),
    *(b"[]", b"{}", b'""', b"!!int x", b"2027-13-45", b"*mug", b"\n"),
)
EDITS = st.lists(
    st.tuples(st.integers(0, 10**6), st.sampled_from(BYTES + WORDS)), min_size=1, max_size=3
)


def edited(data, edits):
    """Bytes overwrite what is there. A word takes the place of a word or number."""
    for at, new in edits:
        words = [] if new in BYTES else [*re.finditer(rb'"[^"]*"|[\w.]+', data[:4000])]
        start = at % len(data)
        start, end = words[at % len(words)].span() if words else (start, start + len(new))
        data = data[:start] + new + data[end:]
    return data


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return fuzzing.cases(tmp_path_factory.mktemp("fuzz"))


def test_the_sound_inputs_decode(cases):
    for sound, decode in cases.values():
        decode(sound)
    assert len(cases) > 40


@pytest.mark.parametrize(
    ("case", "old", "new", "cause"),
    [
        ("binary_compressed.pcd", b"DATA", b"A\nB\nC\nDATA", "more lines"),
        ("frame.json", b"1.5", b"NaN", "timestamp"),
        ("panda.yaml", b"panda_arm", b"2027-13-45", "cannot be read"),
        ("workstation.yaml", b"bits: 16", b'bits: "\\0"', "null character"),
        ("map-header", b'"id": 1', b'"id": 2', "field objects"),
        ("map-header", b'"base": 0.0', b'"base": NaN', "field base"),
        ("map-header", b'"array": "1"', b'"array": "0"', "damaged"),
        ("map-points", b"(48, 3)", b"(47, 3)", "field colors"),
        ("map-level", b"\xf0\x3f", b"\xf0\xbf", "field level"),
        ("map-cells", b"(6, 8)", b"(48, )", "field cells"),
        ("message-png", b"\rIHDR", b"\1IHDR", "damaged"),
        ("things", b"\x80\x3f", b"\xc0\x7f", "NaN"),
        ("pack-config", b'"width": 4', b'"width": 99999', "far larger"),
        ("pack-config", b'"depth": 1', b'"depth": 99999', "far larger"),
        ("pack-config", b'"points": 64', b'"points": 999999999', "from 0 to"),
    ],
)
def test_what_would_do_harm_later_is_refused_now(cases, case, old, new, cause):
    sound, decode = cases[case]
    with pytest.raises((InputError, ModelError), match=cause):
        decode(sound.replace(old, new))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=15)
@given(EDITS)
def test_any_damage_gives_a_result_or_a_named_error(cases, edits):
    for sound, decode in cases.values():
        with suppress(InputError, ModelError):
            decode(edited(sound, edits))
