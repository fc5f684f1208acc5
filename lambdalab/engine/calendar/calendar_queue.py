"""Pending events in exact order: a calendar queue (Brown, 1988) for the near future, and a heap for the rest.

The calendar is a wheel of slots, each a short sorted list. When events are very many, later ones wait unsorted in a
second, coarser wheel and cascade from it, as in a hierarchical timing wheel. What fits nowhere else goes to the heap,
so the tuning affects time taken, never order. Of simultaneous events, settings change first, then work ends, then
timers fire as they were set, and then requests arrive.
"""

from __future__ import annotations

import numpy as np

from lambdalab.engine.calendar import heap
from lambdalab.engine.calendar.clock import TICKS_PER_S, on_clock, ticks_of
from lambdalab.engine.calendar.events import CASCADE, CONTROL, CalendarEvent, is_before
from lambdalab.engine.calendar.heap import Heap
from lambdalab.engine.runtime.primitives import at, call_python, caster, hot, kernel, lowest_bit, prefetch, select
from lambdalab.engine.runtime.structs import NULL, Ints, Struct, struct

_AFTER_FINISHES = 1 << 62
_LONGEST_WALK = 6
_FEW_EVENTS = 8  # among which a new one is often the first
_SLOTS_PER_EVENT = 8
_LAPS = 4  # the wheel spans this many mean waits
_MOST_SLOTS = 16_384  # so that the wheel and its events fit in the processor's cache
_COARSE_SLOTS, _CHAINS = 2_048, 8


@struct
class Slot(Struct):
    first: CalendarEvent
    first_s: float


@struct
class Chain(Struct):
    """One of a coarse slot's linked lists."""

    top: CalendarEvent


@struct
class CoarseSlot(CalendarEvent):
    """The events of one stretch of time, unsorted. As an event, it is their move to the wheel, shortly before."""

    chains: Chain
    in_use: bool


@struct
class Calendar(Struct):
    first: CalendarEvent  # of the wheel
    first_s: float  # infinity if the wheel is empty
    first_index: int
    slots: Slot
    occupied: Ints  # a bit for each slot
    mask: int
    slots_per_tick: float
    span_s: float
    in_wheel: int
    scheduled: int
    later: Heap
    later_s: float
    coarse_slots: CoarseSlot  # null while the wheel is large enough
    chains: Chain
    in_coarse: int
    tuned_s: float
    tuned_count: int
    owner: int

    def __init__(self) -> None:
        super().__init__(first_s=np.inf, later_s=np.inf, mask=255, slots_per_tick=1e-5, later=Heap())
        self.callback()

    def callback(self) -> None:
        self.slots, self.occupied = Slot.zeros(self.mask + 1), np.zeros((self.mask + 1) // 64, np.int64)
        self.span_s = (self.mask - 4) / self.slots_per_tick / TICKS_PER_S
        if self.mask + 1 == _MOST_SLOTS and self.coarse_slots is None:
            self.coarse_slots, self.chains = CoarseSlot.zeros(_COARSE_SLOTS), Chain.zeros(_COARSE_SLOTS * _CHAINS)


as_coarse_slot = caster(CoarseSlot)


@hot
def next_time(calendar: Calendar) -> float:
    return min(calendar.first_s, calendar.later_s)


@hot
def schedule(calendar: Calendar, event: CalendarEvent, kind: int, now: float, time_s: float) -> None:
    event.kind = kind
    event.time_s = on_clock(time_s)
    calendar.scheduled += 1
    event.order = 0 if kind == CONTROL else calendar.scheduled + (0 if kind < CONTROL else _AFTER_FINISHES)
    if time_s - now < calendar.span_s:
        _add_to_wheel(calendar, event, ticks_of(time_s))
    else:
        _add_to_coarse(calendar, event)


@hot
def _add_to_wheel(calendar: Calendar, event: CalendarEvent, ticks: float) -> None:
    index, time_s = int(ticks * calendar.slots_per_tick) & calendar.mask, event.time_s
    slot, word, bit = at(calendar.slots, index), calendar.occupied[index >> 6], 1 << (index & 63)
    if word & bit:
        _join(calendar, slot, index, event)
        return
    calendar.occupied[index >> 6] = word | bit
    slot.first = event.last_in_slot = event
    slot.first_s = time_s
    event.next = NULL
    calendar.in_wheel += 1
    is_first = time_s < calendar.first_s
    if calendar.in_wheel > _FEW_EVENTS and not is_first:  # the processor guesses this, and goes on to the next event
        return
    calendar.first = select(is_first, event, calendar.first)
    calendar.first_index = select(is_first, index, calendar.first_index)
    calendar.first_s = min(time_s, calendar.first_s)


@kernel
def _add_to_coarse(calendar: Calendar, event: CalendarEvent) -> None:
    width_s = 0.45 * calendar.span_s
    stretch = np.floor(event.time_s / width_s)
    due_s, index = (stretch - 1) * width_s, int(stretch) & (_COARSE_SLOTS - 1)
    coarse = at(calendar.coarse_slots, index)
    if not calendar.coarse_slots or (coarse.in_use and coarse.time_s != due_s):
        _add_to_heap(calendar, event)
        return
    if not coarse.in_use:
        coarse.in_use, coarse.kind, coarse.time_s = True, CASCADE, due_s
        coarse.chains = at(calendar.chains, index * _CHAINS)
        _add_to_heap(calendar, coarse)
    chain = at(coarse.chains, event.order & (_CHAINS - 1))
    event.next, chain.top = chain.top, event
    calendar.in_coarse += 1


@kernel
def _add_to_heap(calendar: Calendar, event: CalendarEvent) -> None:
    heap.push(calendar.later, event)
    calendar.later_s = calendar.later.entries.time_s


@kernel
def _join(calendar: Calendar, slot: Slot, index: int, event: CalendarEvent) -> None:
    first = slot.first
    if event.time_s <= slot.first_s and is_before(event, first):
        event.next, event.last_in_slot = first, first.last_in_slot
        slot.first, slot.first_s = event, event.time_s
        if event.time_s <= calendar.first_s:
            calendar.first, calendar.first_s, calendar.first_index = event, event.time_s, index
    elif is_before(first.last_in_slot, event):
        event.next = NULL
        first.last_in_slot.next = event
        first.last_in_slot = event
    else:
        previous, walked = first, 0
        while is_before(previous.next, event):
            previous, walked = previous.next, walked + 1
            if walked == _LONGEST_WALK:
                _add_to_heap(calendar, event)
                return
        event.next = previous.next
        previous.next = event
    calendar.in_wheel += 1


@hot
def pop(calendar: Calendar) -> CalendarEvent:
    if calendar.later_s <= calendar.first_s and (
        calendar.later_s < calendar.first_s or calendar.later.entries.event.order < calendar.first.order
    ):
        event = heap.pop(calendar.later)
        calendar.later_s = calendar.later.entries.time_s
        return event
    return _pop_wheel(calendar)


@hot
def _pop_wheel(calendar: Calendar) -> CalendarEvent:
    event, index = calendar.first, calendar.first_index
    calendar.in_wheel -= 1
    if event.next:
        slot = at(calendar.slots, index)
        slot.first, slot.first_s = event.next, event.next.time_s
        event.next.last_in_slot = event.last_in_slot
    else:
        calendar.occupied[index >> 6] &= ~(1 << (index & 63))
        if not calendar.in_wheel:
            calendar.first_s = np.inf
            return event
        calendar.first_index = next_occupied(calendar, index)
        slot = at(calendar.slots, calendar.first_index)
    calendar.first, calendar.first_s = slot.first, slot.first_s
    return event


@hot
def next_occupied(calendar: Calendar, index: int) -> int:
    """The first slot from this one on that holds an event. There must be one."""
    word = calendar.occupied[index >> 6] & (-1 << (index & 63))
    index &= -64
    while not word:
        index = (index + 64) & calendar.mask
        word = calendar.occupied[index >> 6]
    return index + lowest_bit(word)


@kernel
def cascade(calendar: Calendar, coarse: CoarseSlot, now: float) -> None:
    """Moves a coarse slot's events to the wheel."""
    coarse.in_use = False
    left = True
    while left:
        left = False
        for number in range(_CHAINS):  # in turn, so that the processor fetches several events at once
            chain = at(coarse.chains, number)
            event = chain.top
            if event:
                chain.top, left = event.next, True
                calendar.in_coarse -= 1
                prefetch(event.next, 0)
                if event.time_s - now < calendar.span_s:
                    _add_to_wheel(calendar, event, ticks_of(event.time_s))
                else:  # the wheel has been tuned since
                    _add_to_heap(calendar, event)


@kernel
def tune(calendar: Calendar, now: float) -> None:
    """Fits the wheel to the recent rate of events, if it is far off."""
    pending, recent = (
        calendar.in_wheel + calendar.later.size + calendar.in_coarse,
        calendar.scheduled - calendar.tuned_count,
    )
    if recent < calendar.in_wheel + 1024 or now == calendar.tuned_s:
        return
    slots_per_tick = min(_SLOTS_PER_EVENT * recent / ((now - calendar.tuned_s) * TICKS_PER_S), 1.0)
    calendar.tuned_s, calendar.tuned_count = now, calendar.scheduled
    size = 256
    while size < min(_SLOTS_PER_EVENT * _LAPS * pending, _MOST_SLOTS):
        size *= 2
    if 0.5 < slots_per_tick / calendar.slots_per_tick < 2 and size <= 2 * (calendar.mask + 1) <= 16 * size:
        return
    while calendar.in_wheel:
        _add_to_heap(calendar, _pop_wheel(calendar))
    calendar.mask, calendar.slots_per_tick = size - 1, slots_per_tick
    call_python(calendar.owner)
