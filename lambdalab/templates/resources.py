"""A template's resources under CloudFormation's names, whichever language declared them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, NamedTuple

from lambdalab.templates.construct_props import construct_prop
from lambdalab.templates.values import (
    Block,
    MappingStart,
    Place,
    Unknown,
    as_document,
    as_list,
    doubt_in,
    reference,
    text_of,
)

LATEST = "$LATEST"
PUBLISHED = "a published version"

Syntax = Literal["cloudformation", "terraform", "cdk"]


class Property(NamedTuple):
    """A value, with where it stands and what the template calls it. If not `stated`, the place is where it would go.

    `within` is the start of the mapping from which `name` leads to it, if the source has one. If not
    `is_writable`, the value only follows from this property, which cannot be set to it.
    """

    value: Any
    place: Place
    name: str
    owner: str
    stated: bool = True
    syntax: Syntax = "cloudformation"
    within: MappingStart | None = None
    is_writable: bool = True

    @property
    def known(self) -> bool:
        return not isinstance(self.value, Unknown)

    def read(self, convert: Callable[[Any], Any], default: Any = None) -> "Property":
        """The same setting with its value converted, or with AWS's default if it is absent."""
        return self._replace(value=default if self.value is None else convert(self.value) if self.known else self.value)

    def holding(self, value: Any) -> "Property":
        return self._replace(value=value)

    def implying(self, value: Any) -> "Property":
        """Another setting, which follows from this one and has no property of its own."""
        return self._replace(value=value, is_writable=False)


class Omission(NamedTuple):
    """Something in the template that a simulation leaves out."""

    function: str | None
    what: str
    place: Place


class Refusal(NamedTuple):
    """A setting that AWS would not deploy. `function` and the scenario's `key` are those that it bears on, if any."""

    function: str | None
    setting: Property
    why: str
    fix: str
    key: str = ""


class Acceptance(NamedTuple):
    """A team's reason to live with the findings of one rule."""

    rule: str
    reason: str
    place: Place


@cache
def snake_case(path: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", path).lower()


@dataclass(eq=False)
class Resource:
    """One resource, or a part of one.

    `renamed` gives the template's own path for a CloudFormation path, and `implied` the values that shorthand stands
    for. `doubt` is set if it is not known whether the resource is created.
    """

    id: str
    type: str
    body: Any
    place: Place
    doubt: Unknown | None = None
    terraform: bool = False
    renamed: Mapping[str, str] = field(default_factory=dict)
    implied: Mapping[str, Any] = field(default_factory=dict)
    shorthand: bool = False  # one of SAM's types
    declared_as: str = ""  # its own type, where that is read as another
    event: str = ""  # the name of SAM's event that stands for it
    name: str = ""  # for people, where that is not its id
    stack: str = ""  # what comes before the logical id in its id
    environment: str = ""  # the CDK's stage and account
    construct: str = ""  # the path of the CDK construct that made it
    source: Place | None = None  # the line of the user's code that made that construct
    accepted: tuple[Acceptance, ...] = ()

    @property
    def label(self) -> str:
        """Its name for people and for a scenario. In Terraform, that is its own name after those of its modules."""
        name = re.sub(r"\b(module|aws_\w+)\.", "", self.id).replace(".", "/") if self.terraform else self.id
        return self.name or name

    @property
    def logical_id(self) -> str:
        return self.id.removeprefix(self.stack)

    def get(self, path: str) -> Property:
        """The value at a dotted path; None if it is absent."""
        name = self.renamed.get(path) or (snake_case(path) if self.terraform else path)
        if path in self.implied:
            given = self.implied[path]
            return given if isinstance(given, Property) else self.setting(name, given, stated=given is not None)
        value, place, stated = self.body, self.place, True
        for key in name.split("."):
            if isinstance(value, list) and len(value) < 2:  # Terraform's nested blocks
                value = value[0] if value else None
            if not isinstance(value := as_document(value), dict):
                value = None if value in (None, "") else doubt_in(value) or Unknown("it is not a mapping")
                break
            place, stated = getattr(value, "places", {}).get(key, place), key in value
            value = value.get(key, getattr(value, "rest", None))
        setting = self.setting(name, value, place, stated and value is not None)
        opening = getattr(self.body, "place", None)
        return setting._replace(within=opening) if isinstance(opening, MappingStart) and not self.construct else setting

    def __getitem__(self, path: str) -> Any:
        return self.get(path).value

    def has(self, path: str) -> bool:
        """Whether a property is written, and is not empty, off or 0."""
        found = self.get(path)
        return found.stated and bool(found.value) and found.value not in ("0", "false")

    def each(self, path: str) -> Iterator["Resource"]:
        """The items of a list, as parts of this resource."""
        found = self.get(path)
        for item in as_list(found.value):
            place = item.place if isinstance(item, Block) and not self.source else found.place
            yield replace(self, body=item, place=place, implied={})

    def part(
        self, name: str, type_: str, body: Any = None, place: Place | None = None, /, **implied: Any
    ) -> "Resource":
        """Another resource, for which this one's shorthand stands."""
        part = replace(self, id=self.stack + name, name=name, type=type_, body=body, place=place or self.place)
        return replace(part, declared_as="", renamed={}, implied=implied)

    def sibling(self, value: Any) -> list[Any]:
        """SAM takes a bare logical id, as well as a reference."""
        return [value, reference(self.stack + text_of(value))]

    def setting(self, name: str, value: Any, place: Place | None = None, stated: bool = True) -> Property:
        """One of its settings, under the name and at the place where its owner would change it."""
        place = self.source or place or self.place
        if self.construct and not self.shorthand and (prop := construct_prop(self.type, name)):
            return Property(value, place, prop, self.construct, stated, "cdk")
        if self.terraform:
            return Property(value, place, name, self.id, stated, "terraform")
        return Property(value, place, name, self.construct or self.label, stated)


class Target(NamedTuple):
    """A function as something invokes it: by `qualifier`, which leads to `version`."""

    function: Resource
    qualifier: str | Unknown
    version: Any = None


def same_version(one: Target, other: Target) -> bool | None:
    """Whether two targets in one function are served by the same environments. None if that cannot be told."""
    if one.qualifier == other.qualifier:
        return True
    if doubt_in(one.qualifier, other.qualifier):
        return None
    if LATEST in (one.qualifier, other.qualifier):
        return False
    if one.version is None or other.version is None or doubt_in(one.version, other.version):
        return None
    return one.version == other.version
