"""A slab allocator, for structs that come and go during a run. It grows in blocks that never move."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from lambdalab.engine.runtime.linked import ListItem, as_list_item
from lambdalab.engine.runtime.primitives import call_python, hot
from lambdalab.engine.runtime.structs import Struct, address_of, struct
from lambdalab.support.errors import InputError

Rows = Any  # a NumPy array of structs, with their scalar fields named

_LARGEST_BLOCK = 1 << 18


class MemoryBudget:
    """How many structs some slabs may hold between them, and what to say when they want more."""

    def __init__(self, most: int, refusal: str) -> None:
        self.left, self.refusal = most, refusal

    def spend(self, count: int) -> None:
        self.left -= count
        if self.left < 0:
            raise InputError(self.refusal)


@struct
class Slab(Struct):
    """Hands out structs of one type, `together` at a time. A new one is zeroed; a reused one is not.

    Each counts `weight` times against the budget.
    """

    free: ListItem
    cursor: int
    end: int
    stride: int
    owner: int

    def __init__(self, item: type[Struct], budget: MemoryBudget, together: int = 1, weight: int = 1) -> None:
        super().__init__(stride=together * ctypes.sizeof(item))
        self.item, self.budget, self.weight = item, budget, weight
        self.blocks: list[Any] = []

    def callback(self) -> None:
        used = len(self.blocks[-1]) // self.stride if self.blocks else 0
        self.budget.spend(used * self.weight)
        self.blocks.append(np.zeros(min(16 + used * 3 // 2, _LARGEST_BLOCK) * self.stride, np.uint8))
        self.cursor = address_of(self.blocks[-1])
        self.end = self.cursor + self.blocks[-1].nbytes

    def take_rows(self) -> Rows:
        """Everything handed out, in order. This empties the slab, so that memory does not double."""
        memory = np.empty(sum(block.nbytes for block in self.blocks), np.uint8)
        end, used = len(memory), len(memory) - (self.end - self.cursor)
        while self.blocks:
            block = self.blocks.pop()
            memory[end - len(block) : end] = block
            end -= len(block)
        return np.frombuffer(memory[:used], self.item.dtype)


def joined_rows(tables: Sequence[Rows]) -> Rows:
    """Tables of one struct, end to end. NumPy would match and copy their fields one by one."""
    return np.concatenate([table.view((np.void, table.itemsize)) for table in tables]).view(tables[0].dtype)


@hot
def take(slab: Slab) -> ListItem:
    item = slab.free
    if item:
        slab.free = item.next
        return item
    if slab.cursor == slab.end:
        call_python(slab.owner)
    slab.cursor += slab.stride
    return as_list_item(slab.cursor - slab.stride)


@hot
def give_back(slab: Slab, item: Struct) -> None:
    as_list_item(item).next = slab.free
    slab.free = as_list_item(item)
