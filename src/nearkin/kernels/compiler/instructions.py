"""The integer instructions of the scan, for each kind of CPU. All compute the same exact sums.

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
    takes_full_bytes = True
    sign_order = tuple(range(32))

    def start_bytes(self, zero: Value) -> Value:
        return zero

    def add_bytes(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        """Add the four products of each lane."""
        products = unsigned.view(I8, signed=False).to(I16) * signed.view(I8).to(I16)
        return sums + add_pairs(add_pairs(products.to(I32)))

    def end_bytes(self, sums: Value) -> Value:
        return sums

    def add_words(self, sums: Value, first: Value, second: Value) -> Value:
        return sums + add_pairs(first.view(I16).to(I32) * second.view(I16).to(I32))

    def signs(self, vectors: list[Value]) -> Value:
        """The sign bits of 32 lanes, in the order of `sign_order`."""
        return (join(vectors) < 0).view(I32)

    def sum_gaps(self, first: Value, second: Value) -> Value:
        """The sum of absolute differences of each eight bytes, in 64-bit lanes."""
        gaps = first.view(I8, signed=False).to(I16) - second.view(I8, signed=False).to(I16)
        return add_pairs(add_pairs(add_pairs(gaps.max(gaps * -1)))).to(I64)


class Avx2(Portable):
    """Byte products are summed in 16 bits, at twice the rate of 32. Sums wrap, but each total must fit."""

    name = "avx2"
    needs = ("avx2",)
    takes_full_bytes = False
    sign_order = tuple(
        8 * vector + 4 * half + lane for half in range(2) for vector in range(4) for lane in range(4)
    )

    def signs(self, vectors: list[Value]) -> Value:
        low, high = (vectors[i].call("x86.avx2.packssdw", vectors[i + 1], kind=I16) for i in (0, 2))
        return (low.call("x86.avx2.packsswb", high, kind=I8) < 0).view(I32)

    def start_bytes(self, zero: Value) -> Value:
        return zero.view(I16)

    def add_bytes(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        return sums + unsigned.view(I8).call("x86.avx2.pmadd.ub.sw", signed.view(I8), kind=I16)

    def end_bytes(self, sums: Value) -> Value:
        return sums.call("x86.avx2.pmadd.wd", sums.like(1), kind=I32)

    def add_words(self, sums: Value, first: Value, second: Value) -> Value:
        return sums + first.view(I16).call("x86.avx2.pmadd.wd", second.view(I16), kind=I32)

    def sum_gaps(self, first: Value, second: Value) -> Value:
        return first.view(I8).call("x86.avx2.psad.bw", second.view(I8), kind=I64)


class Portable512(Portable):
    """The tile of AVX-512 in plain vector code, so that any machine can test its shape."""

    name = "portable512"
    lanes = 16


class Vnni(Portable512):
    name = "vnni"
    needs = ("avx512f", "avx512bw", "avx512vnni")

    def add_bytes(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        kind = I8 if llvmlite.binding.llvm_version_info >= (22,) else I32
        return sums.call("x86.avx512.vpdpbusd.512", unsigned.view(kind), signed.view(kind))

    def add_words(self, sums: Value, first: Value, second: Value) -> Value:
        return sums + first.view(I16).call("x86.avx512.pmaddw.d.512", second.view(I16), kind=I32)

    def sum_gaps(self, first: Value, second: Value) -> Value:
        return first.view(I8).call("x86.avx512.psad.bw.512", second.view(I8), kind=I64)


@cache
def available() -> dict[str, Portable]:
    """What Numba's compile target can run, the fastest first. Anything else would abort the process."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    kinds = (Vnni(), Avx2(), Portable(), Portable512())
    return {kind.name: kind for kind in kinds if all(f"+{need}" in features for need in kind.needs)}


def chosen() -> Portable:
    """The fastest, unless NEARKIN_INSTRUCTIONS names another."""
    name = os.environ.get("NEARKIN_INSTRUCTIONS") or next(iter(available()))
    if name not in available():
        raise ValueError(
            f"NEARKIN_INSTRUCTIONS is {name!r}, but this CPU runs only {', '.join(available())}."
        )
    return available()[name]
