"""What each property of a resource can do to a request, as properties.toml classifies it."""

import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from lambdalab.aws import cfn
from lambdalab.model.unread import UnreadLimit
from lambdalab.templates.resources import Property, Refusal, Resource
from lambdalab.templates.values import Block, Malformed, Place, Unknown

_ALIKE = 0.88  # a letter or two in a property's name


@cache
def classification() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def unread_limit(name: str, what: str, place: Place, supply: str = "", first: str = "", **more: Any) -> UnreadLimit:
    """The texts have no full stop. To `supply` something settles it. So does ignoring it, after what to do `first`."""
    ignore = f'add "{name}" to ignore_limits in the scenario file'
    supply = f"{supply}. Or, if it cannot bind, {ignore}." if supply else f"If it cannot bind, {ignore}."
    supply = f"{first}, and {ignore}." if first else supply
    return UnreadLimit(name=name, what=f"{what}.", supply=supply, file=place.file, line=place.line, **more)


def limiting(resource: Resource) -> Iterator[tuple[str, str, Place]]:
    """The name, the effect and the place of each limit of a resource that is not simulated."""
    about = classification().get(resource.declared_as or resource.type, {})
    if "limit" in about:
        yield resource.label, about["limit"], resource.place
    for path, what in about.get("limits", {}).items():
        if found := _written(resource, path):
            yield f"{resource.label}.{path.rpartition('.')[2]}", what, found.place
    for key in () if resource.shorthand or resource.terraform else _strange_keys(resource):
        yield f"{resource.label}.{key}", "This property is not known to lambdalab", resource.get(key).place


def _written(resource: Resource, path: str) -> Property | None:
    """The property at a path, which may lead through a list."""
    first, _, rest = path.partition(".")
    if rest and isinstance(resource[first], list):
        return next(filter(None, (_written(item, rest) for item in resource.each(first))), None)
    return resource.get(path) if resource.has(path) else None


@cache
def _names(type_: str, shorthand: bool) -> frozenset[str]:
    about = classification().get(type_, {})
    if "read" not in about or (shorthand and "sam" not in about):
        return frozenset()
    paths = f"Tags {about['read']} {about.get('inert', '')} {about['sam'] if shorthand else ''}".split()
    return frozenset(path.partition(".")[0] for path in [*paths, *about.get("limits", ())])


def _strange_keys(resource: Resource) -> list[str]:
    names = _names(resource.declared_as or resource.type, resource.shorthand)
    written = resource.body if names and isinstance(resource.body, Block) else {}
    return [key for key in written if key not in names and not key.startswith("Fn::") and written[key] is not None]


def misspelt(resource: Resource) -> Iterator[Refusal]:
    """Properties that are nearly those of their type. The value of the one that was meant becomes unknown."""
    for key in _strange_keys(resource):
        names = {name.lower(): name for name in _names(resource.declared_as or resource.type, resource.shorthand)}
        for meant in (names[name] for name in get_close_matches(key.lower(), names, 1, _ALIKE)):
            if meant not in resource.body:
                resource.body.put(meant, Unknown(f"it is misspelt, as {key}"), resource.body.places[key])
            function = resource.label if resource.type == cfn.FUNCTION else None
            why = f"{resource.label} has `{key}`, which is not a property of its type."
            about = "trigger" if resource.type in (cfn.QUEUE, cfn.STREAM, cfn.MAPPING) else ""
            yield Refusal(function, resource.get(key).holding(None), why, f"Write `{meant}`.", about)


def malformed(function: str, key: str, setting: Property) -> Iterator[Refusal]:
    """A property whose value is of the wrong type."""
    if isinstance(setting.value, Malformed) and setting.is_writable:
        why = f"{setting.name} on {setting.owner} has a value of the wrong type: {setting.value.reason}."
        yield Refusal(function, setting, why, "Correct the value.", key)
