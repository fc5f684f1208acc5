"""The frozen, checked model that every part of a scenario builds on, and its one-line errors."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any, NoReturn, Self, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError, field_validator
from pydantic_core import ErrorDetails

from lambdalab.support.errors import InputError, unknown

MAX_TIME_S = 1e9  # 31 years: times stay exact to a microsecond

_RULES = {
    "greater_than": "must be above {gt:,.10g}",
    "greater_than_equal": "must be at least {ge:,.10g}",
    "less_than": "must be below {lt:,.10g}",
    "less_than_equal": "must be at most {le:,.10g}",
    "finite_number": "must be a finite number",
    "float_parsing": "must be a number, with no quotes or unit",
    "int_parsing": "must be a whole number, with no quotes or unit",
    "int_from_float": "must be a whole number",
    "too_short": "must hold at least {min_length:,}",
    "too_long": "must hold at most {max_length:,}",
    "tuple_type": "must be a list",
    "model_type": "must be a table of settings",
    "dict_type": "must be a table",
}


class FieldError(InputError):
    """An input error in the setting at a dotted `path`."""

    def __init__(self, path: str, cause: str, remedy: str = "") -> None:
        super().__init__(path, cause, remedy)
        self.path, self.cause, self.remedy = path, cause, remedy

    def __str__(self) -> str:
        reason = f"{self.cause}; {self.remedy}" if self.remedy else self.cause
        return f"{self.path}: {reason}" if self.path else reason

    def at(self, *keys: str) -> "FieldError":
        """The same error, at the path that these keys make."""
        return FieldError(".".join(filter(None, keys)), self.cause, self.remedy)


def _field_error(error: ErrorDetails) -> FieldError:
    path = ".".join(str(part) for part in error["loc"])
    context = error.get("ctx", {})
    if cause := context.get("error"):
        return cause.at(path, cause.path) if isinstance(cause, FieldError) else FieldError(path, str(cause))
    if error["type"] == "missing":
        return FieldError(path, "is required", "add it")
    rule = _RULES[error["type"]].format(**context) if error["type"] in _RULES else error["msg"]
    return FieldError(path, f"{rule.replace('Input should', 'must')}, not {error['input']!r:.60}")


class FrozenDict(dict[str, Any]):
    """A dictionary that cannot be changed. Unlike `types.MappingProxyType`, it pickles, copies and hashes."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a scenario cannot be changed; make a changed copy with its replace({...})")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return type(self), (dict(self),)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return FrozenDict({name: _frozen(item) for name, item in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


class Model(BaseModel):
    """Frozen settings that are checked when made."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        known = type(self).model_fields
        if unnamed:
            first = next((name for name, field in known.items() if field.is_required()), next(reversed(known)))
            raise InputError(f"{type(self).__name__}: give each setting by name, as in {first}=...")
        for name, value in fields.items():
            if name not in known:
                raise FieldError(name, unknown("key", name, known))
            if isinstance(value, bool) and known[name].annotation not in (bool, bool | None):
                raise FieldError(name, "is not a true-or-false setting", "give it a number or a table")
            if isinstance(value, int) and 0 < value < 10_000 and str(value) in get_args(known[name].annotation):
                fields[name] = str(value)  # preset = 2020, with no quotes
            if isinstance(value, Model) and get_origin(known[name].annotation) is tuple:
                raise FieldError(name, "must be a list, even of one", "put it in square brackets")
            if hasattr(value, "tolist"):  # NumPy and pandas values
                fields[name] = np.asarray(value).tolist()
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise _field_error(error.errors()[0]) from None

    @field_validator("*")
    @classmethod
    def _freeze(cls, value: Any) -> Any:
        return _frozen(value)

    def settings(self) -> dict[str, Any]:
        """The fields that differ from their defaults, as plain data for a scenario file."""
        values = vars(self)
        defaults = _defaults(type(self)).items()
        return {name: plain(values[name]) for name, default in defaults if name == "kind" or values[name] != default}

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        changed = self.settings()
        return [(name, _shortened(value)) for name, value in self if name in changed and name != "kind"]

    def __str__(self) -> str:
        return repr(self)

    def replace(self, changes: Mapping[str, Any] | None = None, **settings: Any) -> Self:
        """A checked copy with the given dotted paths, or settings by name, changed."""
        changes = {} if changes is None else changes
        if not isinstance(changes, Mapping) or not all(isinstance(path, str) for path in changes):
            raise InputError(
                "replace takes a dictionary of dotted paths, as in replace({'api.memory_mb': 512}) or "
                "replace({'changes': [...]})"
            )
        return _replaced(self, {self.full_path(path): value for path, value in {**changes, **settings}.items()})

    def full_path(self, path: str) -> str:
        """A dotted path with nothing left out."""
        return path

    def _rebuilt(self, fields: dict[str, Any], changed: Collection[str]) -> Self:
        """The model with these fields, after the dotted paths in `changed` were set."""
        return type(self)(**fields)

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in sorted(self.model_fields_set)}


@cache
def _defaults(model: type[Model]) -> dict[str, Any]:
    return {name: field.get_default(call_default_factory=True) for name, field in model.model_fields.items()}


def _shortened(value: Any) -> Any:
    return (*value[:6], ...) if isinstance(value, tuple) and len(value) > 24 else value


def plain(value: Any) -> Any:
    """A value as a scenario file holds it."""
    if isinstance(value, Model):
        return value.settings()
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return value


def _replaced(target: Any, changes: Mapping[str, Any]) -> Any:
    """All changes go in before any check, so that settings which only fit together can change together."""
    parts = _parts(target)
    nested: dict[str, dict[str, Any]] = {}
    known = type(target).model_fields if isinstance(target, Model) else parts
    has_dotted_keys = isinstance(target, Mapping) and any("." in key for key in parts)  # as a change's `set` has
    for path, value in changes.items():
        head, _, rest = (path, "", "") if has_dotted_keys else path.partition(".")
        if isinstance(target, tuple):
            head = next((str(i) for i, item in enumerate(target) if getattr(item, "name", None) == head), head)
        if head not in known and (rest or not isinstance(target, Mapping)):
            raise FieldError(head, unknown("key", head, known))
        if rest:
            nested.setdefault(head, {})[rest] = value
        else:
            parts[head] = value
    for head, inner in nested.items():
        current = parts[head] if head in parts else getattr(target, head)
        if not isinstance(current, Model | Mapping | tuple):
            raise FieldError(head, f"is {current!r}, which has no {next(iter(inner))!r}", f"set {head} as a whole")
        try:
            parts[head] = _replaced(current, inner)
        except FieldError as error:
            raise error.at(head, error.path) from None
    if isinstance(target, Model):
        return target._rebuilt(parts, changes)
    return tuple(parts.values()) if isinstance(target, tuple) else parts


def _parts(target: Model | Mapping[str, Any] | tuple[Any, ...]) -> dict[str, Any]:
    if isinstance(target, Model):
        return target._given()
    return {str(i): item for i, item in enumerate(target)} if isinstance(target, tuple) else dict(target)


def of_kind(family: type[Model], value: Any) -> Any:
    """The member of a family of models that a table's `kind` names."""
    if isinstance(value, family):
        return value
    kinds = {member.model_fields["kind"].default: member for member in kinds_of(family)}
    if not isinstance(value, Mapping) or "kind" not in value:
        raise ValueError(f"needs a table with a kind ({', '.join(kinds)}), not {value!r:.60}")
    if not isinstance(value["kind"], str) or value["kind"] not in kinds:
        raise FieldError("kind", unknown("kind", value["kind"], kinds))
    return kinds[value["kind"]](**value)


def kinds_of(family: type[Model]) -> list[type[Model]]:
    """The members of a family that a scenario file can name."""
    members = [family] if "kind" in family.model_fields else []
    return members + [member for child in family.__subclasses__() for member in kinds_of(child)]


def by_kind(family: type[Model]) -> PlainValidator:
    """Marks a field that holds any member of a family."""
    return PlainValidator(lambda value: of_kind(family, value))


AS_SETTINGS = PlainSerializer(plain)
