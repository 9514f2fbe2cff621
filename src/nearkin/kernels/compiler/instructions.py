"""The integer instructions of the scan and of bits, for each kind of CPU. All compute the same exact sums.

An operand is a vector of 32-bit lanes, each with four bytes or two words of one row.
"""

import os
from functools import cache

import llvmlite.binding
from numba.core.registry import cpu_target

from nearkin.kernels.compiler.simd import I8, I16, I32, I64, Value, add_pairs, join


class Portable:
    """Plain LLVM vector code, which any CPU runs."""

    name = "portable"
    needs: tuple[str, ...] = ()
    lanes = 8
    rows_at_once = 6  # of a tile, whose sums the registers can hold
    takes_full_bytes = True
    sign_order = tuple(range(32))

    def start_bytes(self, zero: Value) -> Value:
        return zero

    def add_bytes(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        """Add the four products of each lane. Any constant may be taken from all the unsigned bytes first."""
        for x, q in _as_words(unsigned, signed):
            sums = self.add_words(sums, x, q)
        return sums

    def end_bytes(self, sums: Value) -> Value:
        return sums

    def add_words(self, sums: Value, first: Value, second: Value) -> Value:
        return sums + add_pairs(first.view(I16).to(I32) * second.view(I16).to(I32))

    def signs(self, vectors: list[Value]) -> Value:
        """The sign bits of 32 lanes, in the order of `sign_order`."""
        return (join(vectors) < 0).view(I32)

    def add_gaps(self, sums: Value, first: Value, second: Value) -> Value:
        """Add the absolute differences of each eight bytes to their 64-bit lane, in either of its halves."""
        gaps = _gaps(first, second).view(I16)
        pairs = ((gaps & 0xFF) + (gaps >> 8)).view(I32)
        return (sums.view(I32) + (pairs & 0xFFFF) + (pairs >> 16)).view(I64)

    def end_gaps(self, sums: Value) -> Value:
        return add_pairs(sums.view(I32))


def _as_words(unsigned: Value, signed: Value) -> list[tuple[Value, Value]]:
    """The first byte of each 16 bits of both operands, and then the second, widened where they stand."""
    x, q = unsigned.view(I16), signed.view(I16)
    return [(x & 0xFF, (q << 8).shift_signed(8)), (x >> 8, q.shift_signed(8))]


def _gaps(first: Value, second: Value) -> Value:
    first, second = first.view(I8), second.view(I8)
    return first.call(f"umax.v{first.lanes}i8", second) - first.call(f"umin.v{first.lanes}i8", second)


class Portable512(Portable):
    """The tile of AVX-512 in plain vector code, so that any machine can test its shape."""

    name = "portable512"
    lanes = 16


class _ShortSums(Portable):
    """Byte products are summed in 16 bits, at twice the rate of 32. Sums wrap, but each total must fit."""

    takes_full_bytes = False

    def start_bytes(self, zero: Value) -> Value:
        return zero.view(I16)

    def end_bytes(self, sums: Value) -> Value:
        return self.add_words(sums.view(I32).like(0), sums, sums.like(1))


class _X86(Portable):
    def _call(self, name: str, first: Value, second: Value, kind: object) -> Value:
        if self.lanes == 8:
            return first.call(f"x86.avx2.{name}", second, kind=kind)
        renamed = {"pmadd.wd": "pmaddw.d", "pmadd.ub.sw": "pmaddubs.w"}
        return first.call(f"x86.avx512.{renamed.get(name, name)}.512", second, kind=kind)

    def add_words(self, sums: Value, first: Value, second: Value) -> Value:
        return sums + self._call("pmadd.wd", first.view(I16), second.view(I16), I32)

    def add_gaps(self, sums: Value, first: Value, second: Value) -> Value:
        return sums + self._call("psad.bw", first.view(I8), second.view(I8), I64)

    def end_gaps(self, sums: Value) -> Value:
        return sums.to(I32)


class _X86Narrow(_X86):
    sign_order = tuple(
        8 * vector + 4 * half + lane for half in range(2) for vector in range(4) for lane in range(4)
    )

    def signs(self, vectors: list[Value]) -> Value:
        low, high = (self._call("packssdw", vectors[i], vectors[i + 1], I16) for i in (0, 2))
        return (self._call("packsswb", low, high, I8) < 0).view(I32)


class _X86ShortSums(_ShortSums, _X86):
    def add_bytes(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        return sums + self._call("pmadd.ub.sw", unsigned.view(I8), signed.view(I8), I16)


class _X86Dot(_X86):
    def add_bytes(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        kind = I8 if llvmlite.binding.llvm_version_info >= (22,) else I32
        return sums.call(f"x86.avx512.vpdpbusd.{32 * self.lanes}", unsigned.view(kind), signed.view(kind))


class Avx2(_X86ShortSums, _X86Narrow):
    name, needs = "avx2", ("avx2",)


class Avx512(_X86ShortSums):
    name, needs, lanes = "avx512", ("avx512f", "avx512bw"), 16


class Vnni256(_X86Dot, _X86Narrow):
    name, needs = "vnni256", ("avx2", "avxvnni")


class Vnni(_X86Dot):
    name, needs, lanes = "vnni", ("avx512f", "avx512bw", "avx512vnni"), 16


class _Arm(Portable):
    rows_at_once = 3

    def add_words(self, sums: Value, first: Value, second: Value) -> Value:
        """Each product is widened and added by one instruction."""
        for word in range(2):
            x, q = (value.view(I16).shuffle(range(word, 2 * self.lanes, 2)) for value in (first, second))
            sums = sums + x.to(I32) * q.to(I32)
        return sums

    def _call(self, name: str, *operands: Value) -> Value:
        """Call an instruction on each 128-bit register of the operands. It returns the type of the first."""
        halves = [[value.half(half) for value in operands] for half in range(2)]
        return join([first.call(f"aarch64.neon.{name}", *others) for first, *others in halves])


class Neon(_ShortSums, _Arm):
    name, needs = "neon", ("neon",)

    def add_bytes(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        for x, q in _as_words(unsigned, signed):
            sums = sums + x * q
        return sums

    def add_gaps(self, sums: Value, first: Value, second: Value) -> Value:
        gaps = _gaps(first, second).view(I8, signed=False)
        pairs = add_pairs(gaps.to(I16)).view(I16, signed=False)
        return (sums.view(I32) + add_pairs(pairs.to(I32))).view(I64)


class NeonDot(_Arm):
    name, needs = "dotprod", ("neon", "dotprod")

    def add_bytes(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        """`sdot` takes both sides signed, so 128 is taken from the unsigned one."""
        return self._call("sdot.v4i32.v16i8", sums, unsigned.view(I8) + -128, signed.view(I8))

    def add_gaps(self, sums: Value, first: Value, second: Value) -> Value:
        gaps = _gaps(first, second)
        return self._call("udot.v4i32.v16i8", sums.view(I32), gaps, gaps.like(1)).view(I64)


_KINDS = (Vnni(), Vnni256(), Avx512(), Avx2(), NeonDot(), Neon(), Portable(), Portable512())
_DOT_PRODUCT = """
define i32 @dot(<16 x i8> %bytes) {
  %wide = sext <16 x i8> %bytes to <16 x i32>
  %products = mul <16 x i32> %wide, %wide
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}"""


def runnable(triple: str, cpu: str, features: str) -> dict[str, Portable]:
    """What a compile target can run, the fastest first. Anything else would abort the process."""
    present = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    # On Arm, LLVM does not list the dot product, but knows it from the CPU's name. So see if it uses it.
    if triple.startswith(("aarch64", "arm64")):
        machine = llvmlite.binding.Target.from_triple(triple).create_target_machine(cpu, features)
        has_dot = "sdot" in machine.emit_assembly(llvmlite.binding.parse_assembly(_DOT_PRODUCT))
        present |= {"neon", "dotprod"} if has_dot else {"neon"}
    return {kind.name: kind for kind in _KINDS if present.issuperset(kind.needs)}


@cache
def available() -> dict[str, Portable]:
    return runnable(*cpu_target.target_context.codegen().magic_tuple())


def chosen() -> Portable:
    """The fastest, unless NEARKIN_INSTRUCTIONS names another."""
    name = os.environ.get("NEARKIN_INSTRUCTIONS") or next(iter(available()))
    if name not in available():
        raise ValueError(
            f"NEARKIN_INSTRUCTIONS is {name!r}, but this CPU runs only {', '.join(available())}."
        )
    return available()[name]


def add_bits(a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    """The sum and carry of three vectors of 512 bits. Unaided, LLVM takes twice the AVX-512 instructions."""
    if Avx512.name in available():
        total, carry = (Value(a.builder, I32(truths)) for truths in (0x96, 0xE8))
        return a.call("x86.avx512.pternlog.q.512", b, c, total), a.call(
            "x86.avx512.pternlog.q.512", b, c, carry
        )
    differ = a ^ b
    return differ ^ c, a ^ (differ & (a ^ c))
