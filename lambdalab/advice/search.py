"""The three searches that all the advice is made of. None knows what it is searching."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def first_holding(options: Sequence[T], holds: Callable[[T], bool], guess: int = 0) -> int | None:
    """The index of the first option that holds, if all after it hold too. None if not even the last does.

    It strides outwards from a `guess`, and then bisects. So the last option is tried only if those before it fail.

    >>> first_holding(range(100), lambda count: count >= 37), first_holding(range(9), lambda count: False)
    (37, None)
    """
    failed, held, stride = -1, len(options), 1
    while held - failed > 1:
        guess = min(guess, len(options) - 1)
        index = guess if failed < guess < held else (failed + held) // 2
        if holds(options[index]):
            held, step = index, -stride
        else:
            failed, step = index, stride
        guess, stride = (index + step if index == guess else -1), 3 * stride
    return held if held < len(options) else None


def fewest(groups: Sequence[Sequence[T]], suffice: Callable[[list[T]], bool]) -> list[T]:
    """Items that `suffice` together, none of which can be spared. All of them together must suffice.

    They come in `groups`, the least wanted first. A whole group is dropped if it can be, and else each half is tried.

    >>> fewest([range(50), range(50, 60)], lambda kept: {7, 55} <= set(kept))
    [7, 55]
    """
    kept = [item for group in groups for item in group]
    waiting = [list(group) for group in groups if group]
    while waiting:
        group = waiting.pop(0)
        others = [item for item in kept if item not in group]
        if others and suffice(others):
            kept = others
        elif len(group) > 1:
            waiting[:0] = group[: len(group) // 2], group[len(group) // 2 :]
    return kept


def cheapest(options: Sequence[T], cost: Callable[[T], float], guess: int) -> T:
    """Where a cost that falls and then rises is least, by a pattern search from a `guess` at its index.

    >>> cheapest(range(100), lambda count: abs(count - 37), guess=90)
    37
    """
    at, stride = min(max(guess, 0), len(options) - 1), max(len(options) // 4, 1)
    while stride:
        nearby = (max(at - stride, 0), min(at + stride, len(options) - 1))
        better = next((index for index in nearby if cost(options[index]) < cost(options[at])), None)
        at, stride = (at, stride // 2) if better is None else (better, stride)
    return options[at]
