"""Those of Terraform's functions that only compute. The rest give an unknown value."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, product
from typing import Any

from lambdalab.templates.size_limits import Budget
from lambdalab.templates.values import Block, Unknown, as_document, as_flag, as_number, doubt_in, text_of

# What the evaluation of an expression raises, where Terraform would refuse it.
FAULTS = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError)


class Members(list[Any]):
    """A set: in order, and each item its own key."""

    def __init__(self, items: Iterable[Any]) -> None:
        super().__init__(sorted({repr(item): item for item in items}.values(), key=text_of))


def pairs(items: Any) -> list[tuple[Any, Any]]:
    if isinstance(items, dict):
        return sorted(items.items())
    return [(item if isinstance(items, Members) else index, item) for index, item in enumerate(items)]


def _flat(items: list[Any]) -> Iterator[Any]:
    for item in items:
        yield from _flat(item) if isinstance(item, list) else [item]


def _merge(*maps: Any) -> dict[str, Any]:
    merged = next((Block(one.place) for one in maps if isinstance(one, Block)), None)
    if merged is None:
        return {key: value for one in maps for key, value in (one or {}).items()}
    for one in maps:
        merged.take(one or {})
    return merged


def _format(pattern: str, *values: Any) -> str | Unknown:
    if "%" in re.sub(r"%(%|[sv]|0?\d?d)", "", pattern):
        return Unknown("its format is not evaluated")
    spelt = iter(values)

    def spell(verb: re.Match[str]) -> str:
        return "%" if verb[0] == "%%" else text_of(next(spelt, None)).rjust(int(verb[2] or 0), verb[1] or " ")

    return re.sub(r"%%|%(0?)(\d?)[svd]", spell, pattern)


def _numeric(work: Callable[..., float]) -> Callable[..., Any]:
    return lambda *values: doubt_in(*(numbers := [*map(as_number, values)])) or as_number(work(*numbers))


# These only move values about, so a text may hold references.
_ARRANGING: dict[str, Callable[..., Any]] = {
    "coalescelist": lambda *lists: [items for items in lists if items][0],  # noqa: RUF015
    "concat": lambda *lists: list(chain(*lists)),
    "element": lambda items, index: items[int(index) % len(items)],
    "jsondecode": as_document,
    "jsonencode": lambda value: value,
    "keys": sorted,
    "lookup": lambda table, key: doubt_in(key) or table[text_of(key)],
    "merge": _merge,
    "nonsensitive": lambda value: value,
    "one": lambda items: items[0] if items else None,
    "slice": lambda items, start, end: items[start:end],
    "tolist": list,
    "tomap": lambda value: value,
    "toset": Members,
    "tostring": lambda value: None if value is None else text_of(value),
    "values": lambda table: [value for _, value in pairs(table)],
    "yamlencode": lambda value: value,
    "zipmap": lambda keys, values: doubt_in(*keys) or dict(zip(keys, values, strict=True)),
}
# These look inside their arguments.
_COMPUTING: dict[str, Callable[..., Any]] = {
    "abs": _numeric(abs),
    "alltrue": lambda items: doubt_in(*items) or all(map(as_flag, items)),
    "anytrue": lambda items: doubt_in(*items) or any(map(as_flag, items)),
    "ceil": _numeric(math.ceil),
    "compact": lambda items: _unresolved(items) or [item for item in items if item not in (None, "")],
    "contains": lambda items, item: doubt_in(*items) or item in items,
    "distinct": lambda items: _unresolved(items) or list({repr(item): item for item in items}.values()),
    "endswith": str.endswith,
    "flatten": lambda items: _unresolved(flat := list(_flat(items))) or flat,
    "floor": _numeric(math.floor),
    "length": lambda items: doubt_in(*items) or len(items) if isinstance(items, Members) else len(items),
    "lower": str.lower,
    "max": _numeric(lambda *numbers: max(numbers)),
    "min": _numeric(lambda *numbers: min(numbers)),
    "pow": _numeric(math.pow),
    "range": lambda *ends: list(range(*ends)[:1024]),  # Terraform's own limit
    "replace": lambda text, old, new: Unknown("it needs a pattern") if old[:1] == "/" else text.replace(old, new),
    "setproduct": lambda *lists: [list(items) for items in product(*lists)],
    "sort": lambda items: doubt_in(*items) or sorted(items),
    "split": lambda joint, text: text.split(joint),
    "startswith": str.startswith,
    "substr": lambda text, start, length: text[start:][: None if length < 0 else length],
    "sum": lambda items: _numeric(lambda *numbers: sum(numbers))(*items),
    "title": lambda text: re.sub(r"\b\w", lambda letter: letter[0].upper(), text),
    "tobool": lambda value: None if value is None else as_flag(value),
    "tonumber": lambda value: None if value is None else as_number(value),
    "trimprefix": str.removeprefix,
    "trimspace": str.strip,
    "trimsuffix": str.removesuffix,
    "upper": str.upper,
}


def _unresolved(values: list[Any]) -> Unknown | None:
    return doubt_in(*(value for value in values if isinstance(value, Unknown)), values)


def call(name: str, arguments: list[Any], budget: Budget) -> Any:
    if name in ("join", "replace", "setproduct"):  # whose results can be far larger than their arguments
        budget.spend(math.prod(len(one) for one in arguments if isinstance(one, str | list) and one) / 20)
    match name, arguments:
        case "coalesce", _:
            return [value for value in arguments if value not in (None, "")][0]  # noqa: RUF015
        case "format", [str(), *_]:
            return _format(*arguments)
        case "join", [str(joint), list(items)]:
            return joint.join(map(text_of, items))
        case "lookup", [dict(table), key, default]:
            return doubt_in(key) or table.get(text_of(key), default)
    if name in _ARRANGING:
        return _unresolved(arguments) or _ARRANGING[name](*arguments)
    if name in _COMPUTING:
        return doubt_in(*arguments) or _COMPUTING[name](*arguments)
    return doubt_in(Unknown(f"{name}() is not evaluated"), arguments)
