"""First-in, first-out lists of structs that begin with a pointer to the next."""

from __future__ import annotations

from lambdalab.engine.runtime.primitives import caster, hot
from lambdalab.engine.runtime.structs import NULL, Struct, struct


@struct
class Link(Struct):
    """The start of any struct that can be in a list."""

    next: Link


@struct
class LinkedList(Struct):
    """`last` is stale while the list is empty."""

    first: Struct
    last: Struct


as_link = caster(Link)


@hot
def append(items: LinkedList, item: Struct) -> None:
    as_link(item).next = NULL
    if items.first:
        as_link(items.last).next = as_link(item)
    else:
        items.first = item
    items.last = item


@hot
def pop(items: LinkedList) -> Struct:
    item = items.first
    items.first = as_link(item).next
    return item
