"""What a template's expressions evaluate to, in every language.

A reference to a resource, or an unknown part of a longer text, is a token inside an ordinary string. So joining and
formatting need no special cases, and what a text mentions can be found afterwards.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

TOKEN = re.compile("\ue000([^\ue000-\ue002]*)\ue001([^\ue000-\ue002]*)\ue002")


class Place(NamedTuple):
    """A line of a file, counted from 1."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class MappingStart(Place):
    """The place where a mapping starts. Its `column` tells it from others on that line."""

    column = 0

    @classmethod
    def at(cls, file: str, line: int, column: int) -> "MappingStart":
        opening = cls(file, line)
        opening.column = column
        return opening


@dataclass(frozen=True)
class Unknown:
    """A value that cannot be resolved. `reason` names the cause and holds no value.

    `mentions` is never shown. It has the tokens that the value may hold, or what tells two doubts apart.
    """

    reason: str
    mentions: str = ""


class Malformed(Unknown):
    """A word or a number where the property takes another type."""


class Block(dict[str, Any]):
    """A mapping with the place of each key. If `rest` is set, keys may be added that cannot be seen."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}
        self.rest: Unknown | None = None

    def put(self, key: str, value: Any, place: Place) -> None:
        self[key], self.places[key] = value, place

    def take(self, other: dict[str, Any]) -> "Block":
        """Add another mapping's keys, over any that are here."""
        for key, value in other.items():
            self.put(key, value, other.places[key] if isinstance(other, Block) else self.place)
        self.rest = self.rest or getattr(other, "rest", None)
        return self


def reference(resource: str, attribute: str = "") -> str:
    return f"\ue000{quote(resource, safe='')}\ue001{quote(attribute, safe='')}\ue002"


def text_of(value: Any) -> str:
    """A value as part of a text."""
    if isinstance(value, Unknown):
        return reference("", value.reason) + value.mentions
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:.15g}"
    return value if isinstance(value, str) else text_of(Unknown("it is not a single value", _tokens(value)))


def doubt_in(*values: Any) -> Unknown | None:
    """Why one of these cannot be known before deployment, if so."""
    for value in values:
        if isinstance(value, Unknown):
            return Unknown(value.reason, _tokens(values))
        if isinstance(value, str) and (token := TOKEN.search(value)):
            resource, detail = map(unquote, token.groups())
            return Unknown(f"it comes from {resource} once deployed" if resource else detail, _tokens(values))
    return None


def _tokens(value: Any) -> str:
    return "".join(reference(*mention) for mention in dict.fromkeys(mentioned(value)))


def texts_in(value: Any) -> Iterator[str | Unknown]:
    if isinstance(value, str | Unknown):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def mentioned(value: Any) -> Iterator[tuple[str, str]]:
    """Each resource and attribute that a value refers to, at any depth."""
    for text in texts_in(value):
        tokens = TOKEN.findall(text if isinstance(text, str) else text.mentions)
        yield from ((unquote(resource), unquote(attribute)) for resource, attribute in tokens if resource)


def as_number(value: Any) -> int | float | Unknown:
    if doubt := doubt_in(value):
        return doubt
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)) and not isinstance(value, bool):
            return int(number) if number.is_integer() else number
    return _unreadable(value, "it is not a number")


def as_flag(value: Any) -> bool | Unknown:
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    return doubt_in(value) or words.get(text_of(value).lower(), _unreadable(value, "it is neither true nor false"))


def _unreadable(value: Any, reason: str) -> Unknown:
    """A mapping may be for a macro to expand, and an empty text stands for a value that is given on deployment."""
    return Malformed(reason) if isinstance(value, str | int | float) and value != "" else Unknown(reason)


def as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def as_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def section(block: Any, key: str) -> dict[str, Any]:
    return as_mapping(as_mapping(block).get(key))


def as_document(value: Any) -> Any:
    """Policies and API definitions are often JSON in a string. An unknown number there is a token with no quotes."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(re.sub(rf'(":\s*)((?:{TOKEN.pattern})+)', r'\1"\2"', value))
    return value
