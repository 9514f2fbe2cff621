"""Vector code written as Python expressions.

The body of a `routine` runs once, at compile time: arithmetic on its `Value`s emits portable LLVM vector
instructions into the calling kernel. With NUMBA_BOUNDSCHECK=1 every load and store is checked.
"""

from collections.abc import Callable, Iterable
from functools import partialmethod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils, config
from numba.extending import intrinsic

from nearkin.kernels.compiler.jit import Compiled

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


def _width(kind: ir.Type) -> int:
    return kind.width if isinstance(kind, ir.IntType) else 32 if kind == F32 else 64


class Value:
    """A scalar or a vector. Scalars and Python numbers are spread over the lanes that they meet."""

    def __init__(self, builder: ir.IRBuilder, raw: Any, signed: bool = True) -> None:
        self.builder, self.raw, self.signed = builder, raw, signed
        self.lanes = getattr(raw.type, "count", 0)
        self.kind = raw.type.element if self.lanes else raw.type
        self.is_float = not isinstance(self.kind, ir.IntType)

    def _new(self, raw: Any) -> Value:
        return Value(self.builder, raw)

    def _typed(self, kind: ir.Type) -> ir.Type:
        return ir.VectorType(kind, self.lanes) if self.lanes else kind

    def like(self, other: Any) -> Value:
        """A number, a list of numbers or a value, with the type and lanes of this one."""
        if isinstance(other, Value):
            return other.to(self.kind).spread(self.lanes)
        if self.lanes and not isinstance(other, list):
            other = [other] * self.lanes
        return self._new(self.raw.type(other))

    def spread(self, lanes: int) -> Value:
        if self.lanes or not lanes:
            return self
        one = self.builder.insert_element(ir.VectorType(self.kind, 1)(ir.Undefined), self.raw, I32(0))
        return self._new(one).shuffle([0] * lanes)

    def shuffle(self, picks: Iterable[int], other: Value | None = None) -> Value:
        """Pick lanes from this vector followed by the other."""
        picks = list(picks)
        order = ir.VectorType(I32, len(picks))(picks)
        return Value(
            self.builder, self.builder.shuffle_vector(self.raw, (other or self).raw, order), self.signed
        )

    def half(self, which: int) -> Value:
        return self.shuffle(range(which * self.lanes // 2, (which + 1) * self.lanes // 2))

    def __getitem__(self, lane: int) -> Value:
        return self._new(self.builder.extract_element(self.raw, I32(lane)))

    def to(self, kind: ir.Type) -> Value:
        """Convert each lane's value."""
        if kind == self.kind:
            return self
        wider, signed = _width(kind) > _width(self.kind), self.signed and _width(self.kind) > 1
        if isinstance(kind, ir.IntType):
            name = "fptosi" if self.is_float else "trunc" if not wider else "sext" if signed else "zext"
        else:
            name = ("fpext" if wider else "fptrunc") if self.is_float else "sitofp" if signed else "uitofp"
        return self._new(getattr(self.builder, name)(self.raw, self._typed(kind)))

    def view(self, kind: ir.Type, signed: bool = True) -> Value:
        """Read the same bits as another type; a vector of truths becomes a bit mask."""
        lanes = max(self.lanes, 1) * _width(self.kind) // _width(kind)
        target = ir.VectorType(kind, lanes) if lanes > 1 else kind
        return Value(self.builder, self.builder.bitcast(self.raw, target), signed)

    def call(self, name: str, *others: Value, kind: ir.Type | None = None) -> Value:
        """Call an LLVM intrinsic whose result has the size of this value."""
        operands = [self.raw, *(other.raw for other in others)]
        result = (self.view(kind) if kind else self).raw.type
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self._new(self.builder.call(function, operands))

    def math(self, name: str, *others: Any) -> Value:
        """Call a floating-point intrinsic, such as sqrt, on each lane."""
        suffix = (f"v{self.lanes}" if self.lanes else "") + f"f{_width(self.kind)}"
        return self.call(f"{name}.{suffix}", *map(self.like, others))

    def _arithmetic(self, on_integers: str, on_floats: str, other: Any) -> Value:
        this = self.spread(getattr(other, "lanes", 0))
        emit = getattr(self.builder, on_floats if self.is_float else on_integers)
        return self._new(emit(this.raw, this.like(other).raw))

    def _compare(self, operator: str, other: Any) -> Value:
        emit = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self._new(emit(operator, self.raw, self.like(other).raw))

    __add__ = __radd__ = partialmethod(_arithmetic, "add", "fadd")
    __sub__ = partialmethod(_arithmetic, "sub", "fsub")
    __mul__ = partialmethod(_arithmetic, "mul", "fmul")
    __truediv__ = partialmethod(_arithmetic, "sdiv", "fdiv")
    __and__ = partialmethod(_arithmetic, "and_", "")
    __or__ = partialmethod(_arithmetic, "or_", "")
    __xor__ = partialmethod(_arithmetic, "xor", "")
    __rshift__ = partialmethod(_arithmetic, "lshr", "")
    __lshift__ = partialmethod(_arithmetic, "shl", "")
    shift_signed = partialmethod(_arithmetic, "ashr", "")
    __lt__ = partialmethod(_compare, "<")
    __le__ = partialmethod(_compare, "<=")
    __gt__ = partialmethod(_compare, ">")
    equals = partialmethod(_compare, "==")
    differs = partialmethod(_compare, "!=")

    def __abs__(self) -> Value:
        return self.math("fabs")

    def lowest_bit(self) -> Value:
        """The position of the lowest set bit."""
        return self._new(self.builder.cttz(self.raw, ir.IntType(1)(1)))

    def bit_count(self) -> Value:
        return self.call(f"ctpop.{f'v{self.lanes}' if self.lanes else ''}i{_width(self.kind)}")

    def where(self, condition: Value, otherwise: Any) -> Value:
        return self._new(self.builder.select(condition.raw, self.raw, self.like(otherwise).raw))

    def max(self, other: Any) -> Value:
        """A quiet NaN gives `other`, as in `min`. On Arm a signalling one can give NaN.

        Arithmetic makes only quiet ones, so clamp a float that is built from bits before it is a float.
        """
        return self.where(self > other, other)

    def min(self, other: Any) -> Value:
        return self.where(self < other, other)

    def any(self) -> Value:
        return self.view(ir.IntType(self.lanes)).differs(0)

    def smallest(self) -> Value:
        """The least lane. None may be NaN."""
        return self.half(0).min(self.half(1)).smallest() if self.lanes > 1 else self[0]

    def reduce(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine neighbouring lanes, then neighbouring pairs, and so on."""
        value = self
        while value.lanes > 1:
            value = combine(value.shuffle(range(0, value.lanes, 2)), value.shuffle(range(1, value.lanes, 2)))
        return value[0]


class Memory:
    """A C-ordered array addressed by flat offset, or a one-dimensional array of any stride."""

    def __init__(self, context: Any, builder: ir.IRBuilder, numba_type: Any, raw: Any) -> None:
        self._context, self._builder, self._type = context, builder, numba_type
        self._array = context.make_array(numba_type)(context, builder, raw)
        self.kind = context.get_data_type(numba_type.dtype)
        self.is_contiguous, self.itemsize = numba_type.layout == "C", _width(self.kind) // 8
        self.size = Value(builder, self._array.nitems)
        self.shape = [Value(builder, length) for length in cgutils.unpack_tuple(builder, self._array.shape)]

    def _address(self, offset: Any, lanes: int) -> Any:
        builder, offset = self._builder, self.size.like(offset)
        if config.BOUNDSCHECK:  # type: ignore[attr-defined]
            for end in (offset, offset + max(lanes - 1, 0)):
                cgutils.do_boundscheck(self._context, builder, end.raw, self.size.raw)
        if not self.is_contiguous:
            stride = builder.extract_value(self._array.strides, 0)
            start = builder.bitcast(self._array.data, I8.as_pointer())
            address = builder.gep(start, [builder.mul(offset.raw, stride)])
        else:
            address = builder.gep(self._array.data, [offset.raw])
        return builder.bitcast(
            address, (ir.VectorType(self.kind, lanes) if lanes else self.kind).as_pointer()
        )

    def load(self, offset: Any, lanes: int = 0) -> Value:
        if lanes and not self.is_contiguous:
            return self.gather([offset + lane for lane in range(lanes)])
        return self._value(self._builder.load(self._address(offset, lanes), align=1))

    def gather(self, offsets: list[Any]) -> Value:
        raw = ir.VectorType(self.kind, len(offsets))(ir.Undefined)
        for lane, offset in enumerate(offsets):
            raw = self._builder.insert_element(raw, self.load(offset).raw, I32(lane))
        return self._value(raw)

    def _value(self, raw: Any) -> Value:
        return Value(self._builder, raw, getattr(self._type.dtype, "signed", True))

    def prefetch(self, offset: Value) -> None:
        """Start to fetch a line of a C-ordered array. Past the end it does nothing."""
        pointer = I8.as_pointer()
        signature = ir.FunctionType(ir.VoidType(), [pointer, I32, I32, I32])
        fetch = cgutils.get_or_insert_function(self._builder.module, signature, "llvm.prefetch.p0")
        address = self._builder.bitcast(self._builder.gep(self._array.data, [offset.raw]), pointer)
        self._builder.call(fetch, [address, I32(0), I32(3), I32(1)])

    def store(self, offset: Any, value: Value) -> None:
        self._builder.store(value.to(self.kind).raw, self._address(offset, value.lanes), align=1)


def join(vectors: list[Value]) -> Value:
    """One vector of all the lanes; their number is a power of two."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [first.shuffle(range(2 * first.lanes), second) for first, second in pairs]
    return vectors[0]


def transposed(rows: list[Value]) -> list[Value]:
    """The columns of a square. Each round swaps one bit of the row's number with that of the lane's."""
    size = len(rows)
    for bit in (1 << power for power in range(size.bit_length() - 1)):
        picks = [size + (lane ^ bit) if lane & bit else lane for lane in range(size)]
        rows = [
            rows[i & ~bit].shuffle([pick + (i & bit) for pick in picks], rows[i | bit]) for i in range(size)
        ]
    return rows


def add_pairs(values: Value) -> Value:
    return values.shuffle(range(0, values.lanes, 2)) + values.shuffle(range(1, values.lanes, 2))


def fold(start: Any, stop: Value, stride: int, state: list[Value], body: Compiled) -> list[Value]:
    """Emit `for i in range(start, stop, stride): state = body(i, state)`."""
    builder = stop.builder
    cells = [cgutils.alloca_once_value(builder, value.raw) for value in state]

    def current() -> list[Value]:
        return [Value(builder, builder.load(cell)) for cell in cells]

    with cgutils.for_range_slice(builder, stop.like(start).raw, stop.raw, I64(stride)) as (index, _):
        for cell, value in zip(cells, body(Value(builder, index), current()), strict=True):
            builder.store(value.raw, cell)
    return current()


def when(condition: Value, then: Compiled, otherwise: Compiled) -> Any:
    """Emit `then() if condition else otherwise()`. Both give a value, or both a list of them."""
    builder, ends = condition.builder, []
    with builder.if_else(condition.raw) as branches:
        for branch, compute in zip(branches, (then, otherwise), strict=True):
            with branch:
                ends.append((compute(), builder.block))

    def merge(*values: Value) -> Value:
        merged = builder.phi(values[0].raw.type)
        for value, (_, block) in zip(values, ends, strict=True):
            merged.add_incoming(value.raw, block)
        return Value(builder, merged)

    first, second = ends[0][0], ends[1][0]
    return list(map(merge, first, second, strict=False)) if isinstance(first, list) else merge(first, second)


def in_windows(size: Value, widths: list[int], move: Callable[[Value, int], None]) -> list[Value]:
    """Emit `move(start, width)` across `size`, at the first width that fits. The last window may overlap."""
    width, *narrower = widths

    def window(start: Value, _: list[Value]) -> list[Value]:
        move(start.min(size - width), width)
        return []

    def loop() -> list[Value]:
        return fold(0, size, width, [], window)

    return when(size < width, lambda: in_windows(size, narrower, move), loop) if narrower else loop()


def _numba_type(returns: type | list[type] | None) -> Any:
    if isinstance(returns, list):
        return types.BaseTuple.from_types([_numba_type(part) for part in returns])
    return from_dtype(np.dtype(returns)) if returns else types.none


def routine(returns: Any = None) -> Callable[[Compiled], Compiled]:
    """Make a function of `Memory`s and `Value`s callable from kernels.

    `returns` is the NumPy type of its result, or a list of them if it has several.
    """
    result = _numba_type(returns)

    def decorate(body: Compiled) -> Compiled:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
            arguments = [
                Memory(context, builder, kind, raw) if isinstance(kind, types.Array) else Value(builder, raw)
                for kind, raw in zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True)
            ]
            answer = body(*arguments)
            if isinstance(result, types.BaseTuple):
                return context.make_tuple(builder, result, [part.raw for part in answer])
            if answer is None:
                return context.get_dummy_value()
            return answer.to(context.get_value_type(result)).raw

        def declare(_: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple(tuple(map(types.unliteral, arguments)))), emit

        return intrinsic(declare)

    return decorate


lowest_bit, bit_count = map(routine(np.int64), (Value.lowest_bit, Value.bit_count))
prefetch = routine()(Memory.prefetch)
