"""YAML files that people type, read strictly into dataclasses."""

from __future__ import annotations

import dataclasses
import difflib
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import MISSING
from itertools import chain
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

import yaml

from leo_ros.errors import InputError
from leo_ros.models.specs import HUB, Source
from leo_ros.sensors.checks import content

T = TypeVar("T")
MAX_BYTES = 100_000
MAX_ITEMS = 2000
"""Of one list or mapping."""
MAX_VALUES = 200_000
"""Of a file, with its aliases written out."""
_TRUTH = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}


class Between(NamedTuple):
    """The range of an `Annotated[int, ...]` or `Annotated[float, ...]`, ends included."""

    least: float
    most: float


Share = Annotated[float, Between(0, 1)]
"""May be typed as a percentage."""


class Section(dict[Any, Any]):
    line = 0


class _Loader(yaml.SafeLoader):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.buffer = self.buffer.replace("\xa0", " ")  # As pasted from a web page.

    def construct_document(self, node: yaml.Node) -> Any:
        waiting = [node]
        for each in waiting:
            if not isinstance(each, yaml.ScalarNode):
                waiting += chain(*each.value) if isinstance(each, yaml.MappingNode) else each.value
            if len(waiting) > MAX_VALUES:
                raise InputError(f"it holds over {MAX_VALUES:,} values, the limit.")
        return super().construct_document(node)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > MAX_ITEMS:
            raise InputError(f"line {node.start_mark.line + 1} has over {MAX_ITEMS} keys.")

    def construct_section(self, node: yaml.MappingNode) -> Section:
        names = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in names:
                    raise InputError(f"line {key.start_mark.line + 1} repeats '{key.value}'.")
                names.add(key.value)
        section = Section(self.construct_mapping(node, deep=True))
        section.line = node.start_mark.line + 1
        return section


class _TextLoader(_Loader):
    """YAML would make False of the answer `no`, and 8 of the time `010`."""

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_section)
for _kind in ("bool", "int", "float", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", _TextLoader.construct_text)


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Any failure within becomes an InputError that starts with `what`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{what}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{what}: {error}") from error


def read_settings(path: Path, as_text: bool = False, limit: int = MAX_BYTES) -> dict[str, Any]:
    """Raises InputError or OSError. `as_text` leaves every value for `convert`."""
    data = content(path, limit)
    try:
        values = yaml.load(data, _TextLoader if as_text else _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1} is" if mark else "it is"
        hint = " Indent with spaces, not tabs." * ("'\\t'" in str(error.problem))
        snippet = mark and mark.get_snippet()
        raise InputError(f"{where} not valid YAML: {error.problem}.{hint}\n{snippet}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"it is not text in UTF-8 ({error.reason}).") from error
    except RecursionError:
        raise InputError("it is nested too deeply.") from None
    except InputError:
        raise
    except Exception as error:  # Such as the date 2027-13-45, or a value that belies its !!tag.
        raise InputError(f"a value cannot be read ({error}). Put text in quotes.") from error
    if not isinstance(values, dict):
        raise InputError("expected lines of the form 'key: value'.")
    return values


def read_versioned(path: Path, limit: int = MAX_BYTES) -> dict[str, Any]:
    """The values, as text, of a file whose `version` is 1 or absent."""
    values = read_settings(path, as_text=True, limit=limit)
    convert(Literal[1], values.pop("version", 1), "version")
    return values


def load(kind: type[T], path: Path, what: str) -> T:
    """A versioned file as a dataclass, whose `__post_init__` may raise InputError too."""
    with naming(f"{what} {path}"):
        return build(kind, read_versioned(path), "", path.absolute().parent, also=["version"])


def shipped(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))


def locate(name: str | os.PathLike[str], folder: Path, what: str) -> Path:
    """The file of that name that is shipped in `folder`, or else the user's own."""
    path = folder / f"{name}.yaml" if name in shipped(folder) else Path(name).expanduser()
    if not os.path.isfile(path):
        raise InputError(f"{unknown(what, name, shipped(folder))} No such file exists.")
    return path


def build(
    kind: type[T],
    values: Any,
    prefix: str = "",
    folder: Path = Path(),
    also: Iterable[str] = (),
    **fixed: Any,
) -> T:
    """Paths are relative to `folder`. `also` are keys that the caller has taken out."""
    if not isinstance(values, dict):
        raise InputError(f"'{prefix[:-1]}' needs indented 'key: value' lines below it.")
    hints = get_type_hints(kind, include_extras=True)
    members = dataclasses.fields(kind)  # type: ignore[arg-type]
    valid = [field.name for field in members if field.name not in fixed]
    for key in values:
        if key not in valid:
            raise InputError(unknown("key", key, [*valid, *also], prefix))
    given = {key: convert(hints[key], values[key], prefix + key, folder) for key in values} | fixed
    for field in members:
        if field.name not in given and field.default is field.default_factory is MISSING:
            raise InputError(f"'{prefix}{field.name}' is missing.")
    return kind(**given)


def convert(hint: Any, value: Any, key: str, folder: Path = Path()) -> Any:
    options = get_args(hint)
    if type(None) in options:
        # A section can be switched off. A value that is left blank was forgotten.
        if value is None and (
            get_origin(options[0]) in (Annotated, Literal) or options[0] is float
        ):
            raise InputError(f"'{key}' is empty.")
        return None if value is None else convert(options[0], value, key, folder)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return build(hint, value, f"{key}.", folder)
    if get_origin(hint) is tuple:
        items = value if isinstance(value, list) else [value]
        if len(items) > MAX_ITEMS:
            raise InputError(f"'{key}' has {len(items)} items; the limit is {MAX_ITEMS}.")
        return tuple(convert(options[0], item, key, folder) for item in items)
    if isinstance(value, list | dict):
        raise InputError(f"'{key}' takes a single value.")
    if not (text := "" if value is None else str(value).strip()):
        raise InputError(f"'{key}' is empty.")
    if "\0" in text:
        raise InputError(f"'{key}' holds a null character.")
    hint, limits = options if get_origin(hint) is Annotated else (hint, None)
    if hint in (int, float):
        return _number(hint, text, key, limits)
    if hint is Path:
        return folder / os.path.expanduser(text)
    if hint is str or (hint is Source and text.startswith(HUB)):
        return text
    if hint is Source:
        return str(convert(Path, text, key, folder))
    choices = {str(option).lower(): option for option in options} or _TRUTH
    if text.lower() not in choices:
        raise InputError(unknown(key, text, choices))
    return choices[text.lower()]


def _number(kind: type, text: str, key: str, limits: Between | None) -> Any:
    least, most = limits or ((1, 2048) if kind is int else (-math.inf, math.inf))
    plain = text.replace("\u2212", "-")
    try:
        number = float(plain[:-1]) / 100 if plain[-1] == "%" and most == 1 else float(plain)
    except ValueError:
        number = math.nan
    if math.isfinite(number) and least <= number <= most and number == kind(number):
        return kind(number)
    wanted = "a whole number" if kind is int else "a number"
    wanted += f" from {least:g} to {most:g}" * math.isfinite(most)
    hint = " Write decimals with a point, and lists in [brackets]." * ("," in text)
    raise InputError(f"'{key}' must be {wanted}, not '{text[:80]}'.{hint}")


def unknown(what: str, name: object, valid: Iterable[str], prefix: str = "") -> str:
    """The complaint about a name, with the nearest right one."""
    choices = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), choices, 1)
    hint = f" Did you mean '{prefix}{nearest[0]}'?" if nearest else ""
    listing = ", ".join(prefix + choice for choice in choices)
    return f"Unknown {what} '{prefix}{name}'.{hint} Choose from: {listing}."
