"""The kinds of prefilter. Each has a step: vector code that adds a coordinate to a running sum."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from nearkin.core.neighbors.simd.cpu import BYTE_PRODUCT, LANES

# With δ = x − q, the steps compute:
# DOT     ‖x‖²/2 − x·q, which is the cheapest form of L2 but loses digits far from the origin
# SQUARE  Σ δ²             ABS    Σ |δ|             MAX    max |δ|
# DIFFER  Σ w·[δ ≠ 0]      POWER  Σ |δ|ᵖ, roughly   BYTES  DOT over 8-bit codes
# AXES    BYTES along the leading principal axes. The rows that pass go on to `quantized`.
DOT, SQUARE, ABS, MAX, DIFFER, POWER, BYTES, AXES = range(8)
BYTE_STEPS = BYTES, AXES

ROUNDOFF = 2.0**-24
# Coordinates smaller than this are stored as 0, because subnormal arithmetic is slow.
TINY = 2.0**-60

# Cubics for log₂(m) on [1, 2] and 2ᶠ on [0, 1], with bounds on their absolute and relative error.
LOG_CUBIC = np.polynomial.Chebyshev.interpolate(np.log2, 3, [1, 2])
EXP_CUBIC = np.polynomial.Chebyshev.interpolate(np.exp2, 3, [0, 1])
LOG_ERROR, EXP_ERROR = 9e-4, 2e-4
LEAST_POWER, GREATEST_POWER = -120, 100

Value = Any
F32, I8, I16, I32, I64 = ir.FloatType(), *(ir.IntType(bits) for bits in (8, 16, 32, 64))


class Vectors:
    """Emits LLVM code for vectors of `lanes` 32-bit values. `p` is the exponent of POWER."""

    def __init__(self, builder: ir.IRBuilder, lanes: int, p: Value) -> None:
        self.builder = builder
        self.lanes = lanes
        self.floats, self.ints = ir.VectorType(F32, lanes), ir.VectorType(I32, lanes)
        self.p = p

    def constant(self, value: float) -> Value:
        if isinstance(value, int):
            return ir.Constant(self.ints, [value] * self.lanes)
        return ir.Constant(self.floats, [float(np.float32(value))] * self.lanes)

    def splat(self, scalar: Value) -> Value:
        empty = ir.Constant(ir.VectorType(scalar.type, self.lanes), ir.Undefined)
        first = self.builder.insert_element(empty, scalar, I32(0))
        return self.builder.shuffle_vector(first, empty, self.constant(0))

    def address(self, base: Value, offset: Value | int) -> Value:
        return self.builder.gep(base, [I64(offset) if isinstance(offset, int) else offset])

    def load(self, base: Value, offset: Value | int = 0) -> Value:
        pointer = self.builder.bitcast(self.address(base, offset), self.floats.as_pointer())
        return self.builder.load(pointer, typ=self.floats, align=4)

    def broadcast(self, base: Value, offset: Value | int) -> Value:
        return self.splat(self.builder.load(self.address(base, offset), typ=F32))

    def store(self, value: Value, base: Value, offset: int) -> None:
        pointer = self.builder.bitcast(self.address(base, offset), self.floats.as_pointer())
        self.builder.store(value, pointer, align=4)

    def call(self, name: str, result: ir.Type, *operands: Value) -> Value:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, operands)

    def math(self, name: str, *operands: Value) -> Value:
        return self.call(f"llvm.{name}.v{self.lanes}f32", self.floats, *operands)

    def least(self, a: Value, b: Value) -> Value:
        return self.builder.select(self._less(a, b), a, b)

    def greatest(self, a: Value, b: Value) -> Value:
        return self.builder.select(self._less(b, a), a, b)

    def _less(self, a: Value, b: Value) -> Value:
        if a.type == self.ints:
            return self.builder.icmp_signed("<", a, b)
        return self.builder.fcmp_ordered("<", a, b)

    def add_coordinate(self, step: int, total: Value, x: Value, q: Value, weight: Value) -> Value:
        """Return `total` updated with one coordinate of the rows `x` and the query `q`."""
        b = self.builder
        if step == DOT:
            return self.math("fmuladd", b.fneg(x), q, total)
        if step == DIFFER:
            return b.select(b.fcmp_unordered("!=", x, q), b.fadd(total, weight), total)
        delta = b.fsub(x, q)
        if step == SQUARE:
            return self.math("fmuladd", delta, delta, total)
        size = self.math("fabs", delta)
        if step == MAX:
            return self.greatest(total, size)
        if step == POWER:
            # For p < 1 the power would magnify a rounding error, so subtract that error first.
            relative, absolute = self.constant(4 * ROUNDOFF), self.constant(4 * TINY)
            error = self.math("fmuladd", self.math("fabs", q), relative, absolute)
            size = self._power(self.greatest(b.fsub(size, error), self.constant(0.0)))
        return b.fadd(total, size)

    def _power(self, size: Value) -> Value:
        """Approximate 2^(p·log₂ size). The exponent is clamped to LEAST_POWER … GREATEST_POWER."""
        b = self.builder
        bits = b.bitcast(size, self.ints)
        exponent = b.sitofp(b.lshr(bits, self.constant(23)), self.floats)
        mantissa = b.or_(b.and_(bits, self.constant(0x007FFFFF)), self.constant(0x3F800000))
        log = b.fadd(exponent, self._cubic(LOG_CUBIC - 127, b.bitcast(mantissa, self.floats)))
        biased = self.math("fmuladd", log, self.splat(self.p), self.constant(127.0))
        biased = self.greatest(biased, self.constant(127.0 + LEAST_POWER))
        biased = self.least(biased, self.constant(127.0 + GREATEST_POWER))
        whole = b.fptosi(biased, self.ints)
        rest = self._cubic(EXP_CUBIC, b.fsub(biased, b.sitofp(whole, self.floats)))
        return b.fmul(rest, b.bitcast(b.shl(whole, self.constant(23)), self.floats))

    def _cubic(self, cubic: np.polynomial.Chebyshev, x: Value) -> Value:
        *lower, highest = cubic.convert(kind=np.polynomial.Polynomial).coef
        value = self.constant(float(highest))
        for coefficient in reversed(lower):
            value = self.math("fmuladd", value, x, self.constant(float(coefficient)))
        return value

    def add_bytes(self, total: Value, xs: list[Value], qs: list[Value]) -> Value:
        """Add, in each lane, the unsigned bytes of two `xs` times the signed ones of two `qs`."""
        b = self.builder
        as_bytes = ir.VectorType(I8, 4 * self.lanes)
        pairs = [
            (b.bitcast(x, as_bytes), b.bitcast(q, as_bytes)) for x, q in zip(xs, qs, strict=True)
        ]
        if BYTE_PRODUCT == "pairs":
            words = ir.VectorType(I16, 2 * self.lanes)
            bytes_name, words_name = (
                ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512")
                if LANES == 16
                else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
            )
            # Four products of 7-bit codes stay below 2¹⁵.
            sums = b.add(*(self.call(f"llvm.x86.{bytes_name}", words, *pair) for pair in pairs))
            ones = ir.Constant(words, [1] * words.count)
            return b.add(total, self.call(f"llvm.x86.{words_name}", self.ints, sums, ones))
        for x, q in pairs:
            total = self._add_four_products(total, x, q)
        return total

    def _add_four_products(self, total: Value, x: Value, q: Value) -> Value:
        b = self.builder
        if BYTE_PRODUCT == "vnni":
            return self.call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", self.ints, total, x, q)
        wide = ir.VectorType(I32, 4 * self.lanes)
        products = b.mul(b.zext(x, wide), b.sext(q, wide))
        for byte in range(4):
            picks = ir.Constant(self.ints, list(range(byte, wide.count, 4)))
            total = b.add(total, b.shuffle_vector(products, products, picks))
        return total
