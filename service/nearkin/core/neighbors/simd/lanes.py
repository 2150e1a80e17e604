"""Intrinsics for the work outside a tile. Most take one value for each row of a panel."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.core.neighbors.simd.cpu import LANES, PANEL
from nearkin.core.neighbors.simd.steps import F32, GREATEST_POWER, I32, I64, Value, Vectors
from nearkin.core.neighbors.simd.tile import signature_of

_STARTS = range(0, PANEL, LANES)
# `code_product` takes so many codes at a time.
CODE_BLOCK = 64


def _mask(builder: ir.IRBuilder, tests: Iterable[Value]) -> Value:
    mask = I64(0)
    for start, test in zip(_STARTS, tests, strict=True):
        bits = builder.zext(builder.bitcast(test, ir.IntType(LANES)), I64)
        mask = builder.or_(mask, builder.shl(bits, I64(start)))
    return mask


def _lanes_within(_: Any, *kinds: Any) -> Any:
    """lanes_within(values, low, high): the mask of the PANEL `values` from `low` to `high`."""

    def generate(b: ir.IRBuilder, values: Value, low: Value, high: Value) -> Value:
        v = Vectors(b, LANES, None)
        low, high = v.splat(low), v.splat(high)
        xs = [v.load(values.data, start) for start in _STARTS]
        return _mask(
            b, [b.and_(b.fcmp_ordered(">=", x, low), b.fcmp_ordered("<=", x, high)) for x in xs]
        )

    return signature_of(types.int64, kinds, generate)


def _add_penalties(_: Any, *kinds: Any) -> Any:
    """add_penalties(sums, codes, query, penalties, factor, by_largest, cutoff)

    Add to each row's sum the `penalties` of its `codes` that differ from the `query`'s, times the
    row's size and `factor`. With `by_largest`, take the largest term instead of the sum. Return the
    mask of the sums that are at most `cutoff`. `codes` is one panel of `Pack.codes`.
    """

    def generate(b: ir.IRBuilder, sums: Value, codes: Value, query: Value, *rest: Value) -> Value:
        penalties, factor, by_largest, cutoff = rest
        v, count = Vectors(b, LANES, None), b.extract_value(penalties.shape, 0)

        def combine(x: Value, y: Value) -> Value:
            return b.select(by_largest, v.greatest(x, y), b.fadd(x, y))

        totals = [cgutils.alloca_once_value(b, v.constant(0.0)) for _ in _STARTS]
        with cgutils.for_range(b, count) as loop:
            own, penalty = (v.broadcast(array.data, loop.index) for array in (query, penalties))
            column = v.address(codes.data, b.mul(loop.index, I64(PANEL)))
            for start, total in zip(_STARTS, totals, strict=True):
                differs = b.fcmp_ordered("!=", v.load(column, start), own)
                b.store(b.select(differs, combine(b.load(total), penalty), b.load(total)), total)
        sizes, tests = v.address(codes.data, b.mul(count, I64(PANEL))), []
        for start, total in zip(_STARTS, totals, strict=True):
            scaled = b.fmul(b.fmul(b.load(total), v.load(sizes, start)), v.splat(factor))
            value = combine(
                v.load(sums.data, start), v.least(scaled, v.constant(2.0**GREATEST_POWER))
            )
            v.store(value, sums.data, start)
            tests.append(b.fcmp_ordered("<=", value, v.splat(cutoff)))
        return _mask(b, tests)

    return signature_of(types.int64, kinds, generate)


def _add_sparse_products(_: Any, *kinds: Any) -> Any:
    """add_sparse_products(sums, matrix, indices, picks, values, factor)

    Add factor × Σ values[picks[e]] × matrix[indices[e]] to `sums`. The rows of `matrix` are as long
    as `sums`, which is LANES or PANEL. `indices` and `picks` are uint16.
    """

    def generate(b: ir.IRBuilder, sums: Value, matrix: Value, *sparse: Value) -> Value:
        indices, picks, values, factor = sparse
        v = Vectors(b, LANES, None)

        def entry(array: Value, e: Value) -> Value:
            return b.zext(b.load(v.address(array.data, e), typ=ir.IntType(16)), I64)

        def emit(length: int) -> None:
            """A sum waits for its last term, so a short row takes turns among four of them."""
            starts, count = range(0, length, LANES), b.extract_value(indices.shape, 0)
            turns = [
                [cgutils.alloca_once_value(b, v.constant(0.0)) for _ in starts]
                for _ in range(max(1, 4 // len(starts)))
            ]

            def add(e: Value, totals: list[Value]) -> None:
                row = v.address(matrix.data, b.mul(entry(indices, e), I64(length)))
                value = v.splat(b.load(v.address(values.data, entry(picks, e)), typ=F32))
                for start, total in zip(starts, totals, strict=True):
                    b.store(v.math("fmuladd", v.load(row, start), value, b.load(total)), total)

            whole = b.and_(count, I64(-len(turns)))
            with cgutils.for_range_slice(b, I64(0), whole, I64(len(turns))) as (e, _):
                for turn, totals in enumerate(turns):
                    add(b.add(e, I64(turn)), totals)
            with cgutils.for_range_slice(b, whole, count, I64(1)) as (e, _):
                add(e, turns[0])
            for start, *parts in zip(starts, *turns, strict=True):
                total = reduce(b.fadd, map(b.load, parts))
                added = v.math("fmuladd", total, v.splat(factor), v.load(sums.data, start))
                v.store(added, sums.data, start)

        is_short = b.icmp_signed("==", b.extract_value(sums.shape, 0), I64(LANES))
        with b.if_else(is_short) as branches:
            for branch, length in zip(branches, (LANES, PANEL), strict=True):
                with branch:
                    emit(length)
        return I64(0)

    return signature_of(types.int64, kinds, generate)


def _code_product(_: Any, *kinds: Any) -> Any:
    """code_product(row, query): the dot product of two arrays of 8-bit or 16-bit integers.

    Their length is a multiple of CODE_BLOCK. numba's own loop would use half of each register.
    """

    def generate(b: ir.IRBuilder, row: Value, query: Value) -> Value:
        v, starts = Vectors(b, LANES, None), range(0, CODE_BLOCK, 2 * LANES)
        totals = [cgutils.alloca_once_value(b, v.constant(0)) for _ in starts]
        halves = [ir.Constant(v.ints, list(range(first, 2 * LANES, 2))) for first in (0, 1)]

        def load(array: Value, j: Value) -> Value:
            kind = ir.VectorType(array.data.type.pointee, 2 * LANES)
            pointer = b.bitcast(v.address(array.data, j), kind.as_pointer())
            return b.sext(b.load(pointer, typ=kind, align=1), ir.VectorType(I32, 2 * LANES))

        length = b.extract_value(row.shape, 0)
        with cgutils.for_range_slice(b, I64(0), length, I64(CODE_BLOCK)) as (j, _):
            for start, total in zip(starts, totals, strict=True):
                products = b.mul(*(load(array, b.add(j, I64(start))) for array in (row, query)))
                pairs = b.add(*(b.shuffle_vector(products, products, half) for half in halves))
                b.store(b.add(b.load(total), pairs), total)
        return v.call(
            f"llvm.vector.reduce.add.v{LANES}i32", I32, reduce(b.add, map(b.load, totals))
        )

    return signature_of(types.int32, kinds, generate)


code_product = intrinsic(_code_product)
lanes_within = intrinsic(_lanes_within)
add_penalties = intrinsic(_add_penalties)
add_sparse_products = intrinsic(_add_sparse_products)
