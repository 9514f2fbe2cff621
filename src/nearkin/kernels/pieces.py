"""Cut an array into a view for each query, through NumPy's C interface.

Slicing in Python takes three times as long, and longer than a whole search for a few neighbours.
"""

import ctypes
from collections.abc import Sequence
from importlib import import_module

import numpy as np
from llvmlite import ir
from numba import types

from nearkin.kernels.compiler.jit import Array, kernel_with_gil
from nearkin.kernels.compiler.simd import I64, Value, routine

_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282  # places in NumPy's table of functions, which its ABI fixes
_WRITEABLE = 0x400


def _addresses() -> tuple:
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p)
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API  # as every compiled extension does
    table = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    counters = (ctypes.pythonapi.Py_IncRef, ctypes.pythonapi.Py_DecRef)
    hold, release = (ctypes.cast(counter, ctypes.c_void_p).value for counter in counters)
    return table[_NEW_FROM_DESCR], table[_SET_BASE_OBJECT], hold, release, id(np.ndarray)


_C = _addresses()


def put_pieces(arrays: Sequence[Array], owners: Array, starts: Array, counts: Array, out: Array) -> None:
    """Set out[i] to a view of counts[i] values of arrays[owners[i]], from starts[i] on."""
    assert out.dtype == object and out.flags.carray and out.shape == counts.shape == owners.shape
    arrays = [np.ascontiguousarray(array) for array in arrays]
    sources = [
        (id(a), id(a.dtype), _start(a), len(a), a.itemsize, _WRITEABLE * a.flags.writeable) for a in arrays
    ]
    _put_views(_C, np.array(sources), owners, starts, counts.astype(np.int64), _start(out))


def _start(array: Array) -> int:
    return array.__array_interface__["data"][0]


@kernel_with_gil
def _put_views(c: tuple, sources: Array, owners: Array, starts: Array, counts: Array, out: int) -> None:
    """All empty views are one."""
    new_array, set_base, hold, release, ndarray = c
    empty = np.int64(0)
    for i in range(len(counts)):
        base, dtype, data, length, itemsize, flags = sources[owners[i]]
        if not 0 <= starts[i] <= starts[i] + counts[i] <= length:
            raise IndexError("The offsets do not fit the values.")
        if empty and not counts[i]:
            view = empty
            _call(hold, view)
        else:
            _call(hold, dtype)  # each of the next two calls takes over a reference
            shape, first = counts[i:].ctypes.data, data + starts[i] * itemsize
            view = _call(new_array, ndarray, dtype, 1, shape, 0, first, flags, 0)
            if view == 0:
                raise MemoryError
            _call(hold, base)
            _call(set_base, view, base)
            empty = empty if counts[i] else view
        _call(release, _exchange(out + 8 * i, view))


@routine(types.int64)
def _call(address: Value, *words: Value) -> Value:
    """Call a C function whose arguments are all pointers or integers."""
    builder, signature = address.builder, ir.FunctionType(I64, [I64] * len(words))
    function = builder.inttoptr(address.raw, signature.as_pointer())
    return Value(builder, builder.call(function, [word.to(I64).raw for word in words]))


@routine(types.int64)
def _exchange(address: Value, word: Value) -> Value:
    builder = address.builder
    cell = builder.inttoptr(address.raw, I64.as_pointer())
    old = builder.load(cell)
    builder.store(word.raw, cell)
    return Value(builder, old)
