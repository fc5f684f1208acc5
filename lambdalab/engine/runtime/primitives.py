"""What the engine's source uses beyond ordinary Python. These are the plain versions; `lowering` compiles each."""

import ctypes
from collections.abc import Callable
from struct import pack, unpack
from typing import Any, TypeVar

from lambdalab.engine.runtime.structs import NULL, Floats, Struct

S = TypeVar("S", bound=Struct)
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

KERNELS: dict[Callable[..., Any], bool] = {}  # and whether each is inlined
CASTS: dict[Callable[..., Any], type[Struct]] = {}


def kernel(function: F) -> F:
    """Marks a function of the engine, to be compiled with the types of its annotations."""
    KERNELS[function] = False
    return function


def hot(function: F) -> F:
    """Marks a kernel that is small, or is on every request's path, so is inlined."""
    KERNELS[function] = True
    return function


def caster(cls: type[S]) -> Callable[[Any], S]:
    """Makes a function that reads an address, or a pointer of another type, as a pointer to `cls`."""

    def cast(source: Any) -> S:
        if not source:
            return NULL
        return cls.from_address(ctypes.addressof(source) if isinstance(source, Struct) else int(source))

    CASTS[cast] = cls
    return cast


def at(pointer: S, index: int) -> S:
    """The struct `index` places further on."""
    return pointer and type(pointer).from_address(ctypes.addressof(pointer) + int(index) * ctypes.sizeof(pointer))


def bits_of(value: float) -> int:
    """A float's bits, as an integer."""
    return unpack("q", pack("d", value))[0]


def lowest_bit(word: int) -> int:
    """The place of the lowest bit that is set. There must be one."""
    return (word & -word).bit_length() - 1


def select(condition: bool, chosen: T, otherwise: T) -> T:
    """A choice with no branch for the processor to guess wrong."""
    return chosen if condition else otherwise


def prefetch(pointer: object, offset: int) -> None:
    """Starts to load the memory so many bytes past a pointer. A stale or null one does no harm."""


def prefetch_struct(pointer: Struct) -> None:
    """The same for a struct, as far as its `cold_from`."""


def call_python(owner: int) -> None:
    """Calls `callback()` on the Python object with this id. An exception, Ctrl-C included, ends the run."""
    ctypes.cast(owner, ctypes.py_object).value.callback()


@kernel
def count_up_to(values: Floats, size: int, limit: float) -> int:
    """How many of the sorted values are at most `limit`, by binary search."""
    low, high = 0, size
    while low < high:
        middle = (low + high) >> 1
        if values[middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low
