"""First-in, first-out lists of structs that begin with a pointer to the next."""

from __future__ import annotations

from lambdalab.engine.runtime.primitives import caster, hot
from lambdalab.engine.runtime.structs import NULL, Struct, struct


@struct
class ListItem(Struct):
    """The start of any struct that can be in a list."""

    next: ListItem


@struct
class LinkedList(Struct):
    """`last` is stale while the list is empty."""

    first: Struct
    last: Struct


as_list_item = caster(ListItem)


@hot
def append(items: LinkedList, item: Struct) -> None:
    as_list_item(item).next = NULL
    if items.first:
        as_list_item(items.last).next = as_list_item(item)
    else:
        items.first = item
    items.last = item


@hot
def pop(items: LinkedList) -> Struct:
    item = items.first
    items.first = as_list_item(item).next
    return item
