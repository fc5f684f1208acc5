"""C-style structs that Python fills in and the engine follows by pointer.

Passing one pointer costs nothing, where passing arrays costs reference counts, so the engine can be many small
functions. It never allocates: when it needs memory or random numbers it calls back the struct's Python object.

A struct that Python made remembers the objects that it points to. A view of one at an address, which is what the
engine works on when it runs as plain Python, follows the addresses themselves, as compiled code does.
"""

import ctypes
import inspect
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

Int8 = int  # these two are narrow in memory, and 64 bits wide in arithmetic
Int32 = int
Floats = NDArray[np.float64]  # in the engine, a pointer to the first value
Ints = NDArray[np.int64]
NULL: Any = None  # test for it with `if pointer:`

SCALARS: dict[str, Any] = {
    "float": ctypes.c_double,
    "int": ctypes.c_int64,
    "Int32": ctypes.c_int32,
    "Int8": ctypes.c_int8,
    "bool": ctypes.c_bool,
}
_ARRAYS: dict[str, Any] = {"Floats": ctypes.POINTER(ctypes.c_double), "Ints": ctypes.POINTER(ctypes.c_int64)}
# A pointer takes 8 bytes everywhere, so that structs have one layout. WebAssembly uses only the first 4.
_ADDRESS_BITS = 256 ** ctypes.sizeof(ctypes.c_void_p) - 1

S = TypeVar("S", bound="Struct")
Inside = Annotated[S, "lies within its owner, which saves following a pointer"]


class Struct(ctypes.Structure):
    """Fields start at zero. One annotated with a struct or an array is a pointer, and keeps its target alive."""

    layout: ClassVar[dict[str, tuple[int, str]]] = {}  # field -> offset, annotation
    dtype: ClassVar[np.dtype]
    cold_from: ClassVar[str] = ""  # the first of the fields that most events leave alone, which come last
    is_view = True

    def __init__(self, **fields: Any) -> None:
        self.is_view = False
        if "owner" in self.layout:  # the object that `call_python` calls back
            self.owner = id(self)
        super().__init__(**fields)

    @classmethod
    def zeros(cls, count: int) -> Any:
        """Many of these side by side, as a NumPy array with the scalar fields named."""
        return np.zeros(count, cls.dtype)

    @classmethod
    def fields(cls) -> tuple[str, ...]:
        """The names of the scalar fields."""
        return cls.dtype.names or ()


STRUCTS = {"Struct": Struct}


def address_of(target: Any) -> int:
    """Where a struct or an array starts. 0 for None."""
    if type(target) is not np.ndarray:
        return ctypes.addressof(target) if target else 0
    if target.size and not target.dtype.names:  # a third of the time that `.ctypes` takes
        return ctypes.addressof(ctypes.c_char.from_buffer(target))  # type: ignore[arg-type]
    return target.ctypes.data


class _PointerField:
    """A field that holds an address, in a hidden field of the same place."""

    def __init__(self, name: str, hidden: Any) -> None:
        self.name, self.hidden = name, hidden

    def __get__(self, owner: Struct, _: type) -> Any:
        if not owner.is_view:
            return owner.__dict__.get(self.name)
        address, kind = self.hidden.__get__(owner) & _ADDRESS_BITS, owner.layout[self.name][1]
        if not address:
            return None
        return ctypes.cast(address, _ARRAYS[kind]) if kind in _ARRAYS else STRUCTS[kind].from_address(address)

    def __set__(self, owner: Struct, target: Any) -> None:
        if not owner.is_view:
            owner.__dict__[self.name] = target
        self.hidden.__set__(owner, address_of(target))


class _InsideField:
    """Takes a struct in, to lie within its owner. Python must use the one that it reads back, not the one given."""

    def __init__(self, name: str, hidden: Any, kind: type[Struct]) -> None:
        self.name, self.hidden, self.kind = name, hidden, kind

    def __get__(self, owner: Struct, _: type) -> Struct:
        return owner.__dict__.get(self.name) or self.kind.from_address(ctypes.addressof(owner) + self.hidden.offset)

    def __set__(self, owner: Struct, given: Struct) -> None:
        self.hidden.__set__(owner, given)
        moved = owner.__dict__[self.name] = self.kind.from_address(ctypes.addressof(owner) + self.hidden.offset)
        moved.__dict__ = given.__dict__.copy()
        if "owner" in moved.layout:
            moved.owner = id(moved)


def inside(kind: str) -> str | None:
    """The struct that an `Inside[...]` annotation names."""
    return kind[len("Inside[") : -1] if kind.startswith("Inside[") else None


def _c_type(kind: str) -> Any:
    inner = inside(kind)
    return STRUCTS[inner] if inner else SCALARS.get(kind, ctypes.c_uint64)


def struct(cls: type[S]) -> type[S]:
    """Lays out a struct from its annotations, after those of its base class, whose pointers it may narrow."""
    declared = inspect.get_annotations(cls)
    stored = {name: name if kind in SCALARS else f"_{name}" for name, kind in declared.items()}
    added = {name: kind for name, kind in declared.items() if name not in cls.layout}
    cls._fields_ = [(stored[name], _c_type(kind)) for name, kind in added.items()]
    cls.layout = cls.layout | {name: (getattr(cls, stored[name]).offset, kind) for name, kind in declared.items()}
    for name in added.keys() - stored.values():
        hidden, inner = getattr(cls, stored[name]), inside(added[name])
        setattr(cls, name, _InsideField(name, hidden, STRUCTS[inner]) if inner else _PointerField(name, hidden))
    scalars = {name: (SCALARS[kind], offset) for name, (offset, kind) in cls.layout.items() if kind in SCALARS}
    formats, offsets = zip(*scalars.values(), strict=True) if scalars else ((), ())
    cls.dtype = np.dtype(
        {"names": list(scalars), "formats": formats, "offsets": offsets, "itemsize": ctypes.sizeof(cls)}
    )
    STRUCTS[cls.__name__] = cls
    return cls
