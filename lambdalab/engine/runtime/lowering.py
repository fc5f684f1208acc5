"""Teaches Numba the engine's structs and primitives, and compiles its many small kernels as one unit.

Left to itself, Numba optimises each function together with all that it calls, and then again for each caller, which
takes five times as long. Avoiding that takes Numba's private calls, hence the ceiling on its version.
"""

import ctypes
import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler
from numba.core.cpu_options import FastMathOptions
from numba.core.typeconv import Conversion
from numba.core.typing import Signature
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from lambdalab.engine.runtime import primitives
from lambdalab.engine.runtime.structs import STRUCTS, Floats, inside

# annotation -> its type in memory, and the type of its value
_TYPES: dict[str, tuple[types.Type, types.Type]] = {
    "float": (types.float64, types.float64),
    "int": (types.int64, types.int64),
    "Int32": (types.int32, types.int64),
    "Int8": (types.int8, types.int64),
    "bool": (types.int8, types.boolean),
    "Floats": (types.CPointer(types.float64), types.CPointer(types.float64)),
    "Ints": (types.CPointer(types.int64), types.CPointer(types.int64)),
}

_CACHE_LINE = 64  # bytes
_NEAREST_CACHE, _SECOND_CACHE = 3, 2  # as LLVM numbers them. The nearest drops most of a burst of prefetches

_descriptors: dict[tuple[Any, Callable[..., Any]], Any] = {}  # by library and kernel
_callers: list[Callable[..., Any]] = []


class Pointer(types.Type):
    """Numba's type for a pointer to the struct with this name."""

    def __init__(self, target: str) -> None:
        self.target = target
        super().__init__(f"{target}Pointer")

    def can_convert_from(self, context: Any, other: types.Type) -> Any:
        derived = isinstance(other, Pointer) and issubclass(STRUCTS[other.target], STRUCTS[self.target])
        return Conversion.safe if derived or other == types.none else None


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: Pointer) -> None:
        super().__init__(manager, pointer, cgutils.voidptr_t)


def _types_of(kind: str) -> tuple[types.Type, types.Type]:
    pointer = Pointer(inside(kind) or kind)
    return _TYPES.get(kind, (pointer, pointer))


def _type_of(annotation: Any) -> types.Type:
    """Numba's type for the annotation of an argument or a result."""
    if annotation is None:
        return types.none
    return _types_of("Floats" if annotation is Floats else annotation.__name__)[1]


def _no_alias(builder: Any, access: Any, name: str) -> Any:
    """Tells LLVM that fields with different names never overlap, so that it can keep their values in registers."""
    node, zero = builder.module.add_metadata, ir.IntType(64)(0)
    field = node([name, node(["fields"]), zero])
    access.set_metadata("tbaa", node([field, field, zero]))
    return access


def _field(context: Any, builder: Any, pointer: Pointer, address: Any, name: str) -> tuple[Any, Any, Any]:
    offset, kind = STRUCTS[pointer.target].layout[name]
    stored, seen = _types_of(kind)
    start = builder.gep(address, [cgutils.intp_t(offset)], inbounds=True)
    return builder.bitcast(start, context.get_value_type(stored).as_pointer()), stored, seen


@infer_getattr
class _Fields(AttributeTemplate):
    key = Pointer

    def generic_resolve(self, pointer: Pointer, name: str) -> Any:  # type: ignore[override]
        layout = STRUCTS[pointer.target].layout
        return _types_of(layout[name][1])[1] if name in layout else None


@lower_getattr_generic(Pointer)
def _load(context: Any, builder: Any, pointer: Pointer, address: Any, name: str) -> Any:
    field, stored, seen = _field(context, builder, pointer, address, name)
    if inside(STRUCTS[pointer.target].layout[name][1]):
        return builder.bitcast(field, cgutils.voidptr_t)
    return context.cast(builder, _no_alias(builder, builder.load(field), name), stored, seen)


@lower_setattr_generic(Pointer)
def _store(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    field, stored, _ = _field(context, builder, signature.args[0], arguments[0], name)
    _no_alias(builder, builder.store(context.cast(builder, arguments[1], signature.args[1], stored), field), name)


@lower_cast(Pointer, Pointer)
@lower_cast(types.none, Pointer)
def _convert(context: Any, builder: Any, source: types.Type, target: Pointer, value: Any) -> Any:
    return cgutils.voidptr_t(None) if source == types.none else value


@type_callable(bool)
@type_callable(operator.truth)
@type_callable(operator.not_)
def _type_test(context: Any) -> Any:
    return lambda pointer: types.boolean if isinstance(pointer, Pointer | types.CPointer) else None


for _kind in (Pointer, types.CPointer):
    lower_builtin(bool, _kind)(lambda context, builder, _, values: cgutils.is_not_null(builder, values[0]))
    lower_builtin(operator.not_, _kind)(lambda context, builder, _, values: cgutils.is_null(builder, values[0]))


def _define(function: Callable[..., Any], signature: Callable[..., Signature], lower: Callable[..., Any]) -> None:
    """Tells Numba a function's signature, given the types of its arguments, and the code for a call to it."""

    def typer(*arguments: types.Type) -> Signature:
        return signature(*arguments)

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(lower)


def _at(context: Any, builder: Any, signature: Signature, values: Any) -> Any:
    size = cgutils.intp_t(ctypes.sizeof(STRUCTS[signature.return_type.target]))
    return builder.gep(values[0], [builder.mul(values[1], size)])


def _cast(context: Any, builder: Any, signature: Signature, values: Any) -> Any:
    return values[0] if isinstance(signature.args[0], Pointer) else builder.inttoptr(values[0], cgutils.voidptr_t)


def _prefetch(context: Any, builder: Any, signature: Signature, values: Any, cache: int = _NEAREST_CACHE) -> Any:
    word = cgutils.int32_t
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address = builder.gep(builder.bitcast(values[0], cgutils.voidptr_t), [values[1]])
    builder.call(function, [address, word(0), word(cache), word(1)])  # to read, as data
    return context.get_dummy_value()


def _prefetch_struct(context: Any, builder: Any, signature: Signature, values: Any) -> Any:
    cls = STRUCTS[signature.args[0].target]
    last = (cls.layout[cls.cold_from][0] if cls.cold_from else ctypes.sizeof(cls)) - 1
    for offset in (*range(0, last, _CACHE_LINE), last):
        _prefetch(context, builder, signature, [values[0], cgutils.intp_t(offset)], _SECOND_CACHE)
    return context.get_dummy_value()


def _call_python(context: Any, builder: Any, signature: Signature, values: Any) -> Any:
    python = context.get_python_api(builder)
    lock = python.gil_ensure()
    result = python.call_method(builder.inttoptr(values[0], python.pyobj), "callback")
    python.decref(result)  # which passes over a null
    python.gil_release(lock)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
        context.call_conv.return_exc(builder)
    return context.get_dummy_value()


_define(primitives.at, lambda pointer, _: pointer(pointer, types.intp), _at)
_define(primitives.prefetch, lambda pointer, _: types.none(pointer, types.intp), _prefetch)
_define(primitives.prefetch_struct, lambda pointer: types.none(pointer), _prefetch_struct)
_define(primitives.call_python, lambda _: types.none(types.int64), _call_python)
_define(
    primitives.bits_of,
    lambda _: types.int64(types.float64),
    lambda context, builder, _, values: builder.bitcast(values[0], ir.IntType(64)),
)
_define(
    primitives.lowest_bit,
    lambda _: types.int64(types.int64),
    lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit),
)
_define(
    primitives.select,
    lambda _, chosen, otherwise: chosen(types.boolean, chosen, chosen),
    lambda context, builder, _, values: builder.select(*values),
)


def define_kernels() -> None:
    """Tells Numba of every kernel and cast that has been declared."""
    for cast, cls in primitives.CASTS.items():
        _define(cast, Pointer(cls.__name__), _cast)
    for function in primitives.KERNELS:
        _define(function, partial(_annotated, function), partial(_call, function))


def _annotated(function: Callable[..., Any], *_: types.Type) -> Signature:
    *arguments, result = map(_type_of, inspect.get_annotations(function, eval_str=True).values())
    return result(*arguments)


def _call(function: Callable[..., Any], context: Any, builder: Any, signature: Signature, arguments: Any) -> Any:
    key = context.active_code_library, function
    if key not in _descriptors:
        _descriptors[key] = _compile(context, function, signature)
    call = context.call_internal if primitives.KERNELS[function] else partial(_call_apart, context)
    return call(builder, _descriptors[key], signature, arguments)


def _compile(context: Any, function: Callable[..., Any], signature: Signature) -> Any:
    """Adds the function to its caller's library, unoptimised."""
    library = context.active_code_library
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.error_model, flags.forceinline = "numpy", True
    flags.fastmath = FastMathOptions({"nnan", "nsz"})  # min and max become one instruction; no result changes
    _callers.append(function)
    try:
        descriptor = compiler.compile_extra(
            context.typing_context, context, function, signature.args, signature.return_type, flags, {}, library
        ).fndesc
    finally:
        _callers.pop()
    if not _callers:  # all the others are now in place, and nothing outside needs them
        for callee in library.get_defined_functions():
            if callee.name != descriptor.mangled_name:
                callee.linkage = "internal"
    return descriptor


def _call_apart(context: Any, builder: Any, descriptor: Any, signature: Signature, arguments: Any) -> Any:
    """Calls through a function that is never inlined and returns in registers.

    Numba's own calls return through memory, which the caller clears even on the paths that make no call.
    """
    result = ir.LiteralStructType([cgutils.bool_t, context.get_value_type(signature.return_type)])
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    shell = cgutils.get_or_insert_function(builder.module, kind, f"apart.{descriptor.mangled_name}")
    if shell.is_declaration:
        shell.linkage = "linkonce_odr"
        shell.attributes.add("noinline")
        inner = ir.IRBuilder(shell.append_basic_block())
        status, value = context.call_internal_no_propagate(inner, descriptor, signature, shell.args)
        inner.ret(cgutils.make_anonymous_struct(inner, [status.is_error, value]))
    returned = builder.call(shell, arguments)
    with cgutils.if_unlikely(builder, builder.extract_value(returned, 0)):
        context.call_conv.return_exc(builder)
    return builder.extract_value(returned, 1)
