"""The innermost loops, as numba intrinsics. They keep a tile's running sums in registers."""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.core.neighbors.simd.cpu import BOX_LANES, BYTE_TILE, LANES, PANEL, TILE
from nearkin.core.neighbors.simd.steps import (
    ABS,
    BYTES,
    DIFFER,
    DOT,
    I8,
    I32,
    I64,
    MAX,
    POWER,
    SQUARE,
    Value,
    Vectors,
)

_REGISTERS = PANEL // LANES
# The number of queries in a tile, for each step. One query gives POWER enough work.
HEIGHTS = tuple(BYTE_TILE if s == BYTES else 1 if s == POWER else TILE for s in range(BYTES + 1))


def _unpack(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> list[Value]:
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(kinds, values, strict=True)
    ]


def _switch(
    builder: ir.IRBuilder, key: Value, cases: Iterable[int], kind: Any, emit: Callable[[int], Value]
) -> Value:
    """Emit a switch on `key` with the code `emit(case)` in each branch, and return its value."""
    result = cgutils.alloca_once(builder, kind)
    done, nowhere = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(key, nowhere)
    for case in cases:
        switch.add_case(I64(case), block := builder.append_basic_block())
        builder.position_at_end(block)
        builder.store(emit(case), result)
        builder.branch(done)
    builder.position_at_end(nowhere)
    builder.unreachable()
    builder.position_at_end(done)
    return builder.load(result)


class _Sweep:
    """Emits `sweep_panels` for one step and one number of queries."""

    def __init__(
        self, builder: ir.IRBuilder, step: int, height: int, arguments: list[Value]
    ) -> None:
        self.builder, self.step = builder, step
        self.panels, self.norms, self.first, self.stop, queries, ids, cutoffs = arguments[:7]
        self.weights, p, self.sums, self.masks = arguments[7:]
        self.v = v = Vectors(builder, LANES, p)
        self.width = builder.extract_value(self.panels.shape, 1)
        stride = builder.extract_value(queries.shape, 1)
        ids = [builder.load(v.address(ids.data, i), typ=I64) for i in range(height)]
        self.queries = [v.address(queries.data, builder.mul(i, stride)) for i in ids]
        self.cutoffs = [v.address(cutoffs.data, i) for i in ids]
        self.kind = v.ints if step == BYTES else v.floats
        self.totals = [
            [cgutils.alloca_once(builder, self.kind) for _ in range(_REGISTERS)] for _ in ids
        ]

    def emit(self) -> Value:
        b = self.builder
        reached = cgutils.alloca_once(b, I64)
        b.store(self.stop, reached)
        done = b.append_basic_block()
        with cgutils.for_range(b, self.stop, start=self.first) as panels:
            self._sum_panel(panels.index)
            with b.if_then(self._any_passes(), likely=False):
                self._report()
                b.store(panels.index, reached)
                b.branch(done)
        b.branch(done)
        b.position_at_end(done)
        return b.load(reached)

    def _sum_panel(self, panel: Value) -> None:
        b, v = self.builder, self.v
        norms = v.address(self.norms.data, b.mul(panel, I64(PANEL)))
        for r in range(_REGISTERS):
            start = v.load(norms, r * LANES) if self.step in (DOT, BYTES) else v.constant(0.0)
            for totals in self.totals:
                b.store(b.bitcast(start, self.kind), totals[r])
        cells = v.address(self.panels.data, b.mul(b.mul(panel, self.width), I64(PANEL)))
        stride = 2 if self.step == BYTES else 1
        with cgutils.for_range_slice(b, I64(0), self.width, I64(stride)) as (j, _):
            column = v.address(cells, b.mul(j, I64(PANEL)))
            xs = [
                [v.load(column, c * PANEL + r * LANES) for c in range(stride)]
                for r in range(_REGISTERS)
            ]
            weight = v.broadcast(self.weights.data, j) if self.step == DIFFER else None
            for query, totals in zip(self.queries, self.totals, strict=True):
                qs = [v.broadcast(query, b.add(j, I64(c))) for c in range(stride)]
                for x, total in zip(xs, totals, strict=True):
                    if self.step == BYTES:
                        b.store(v.add_bytes(b.load(total), x, qs), total)
                    else:
                        added = v.add_coordinate(self.step, b.load(total), x[0], qs[0], weight)
                        b.store(added, total)

    def _as_floats(self, total: Value) -> Value:
        return self.builder.sitofp(total, self.v.floats) if self.step == BYTES else total

    def _passes(self, total: Value, cutoff: Value) -> Value:
        return self.builder.fcmp_ordered("<=", self._as_floats(total), self.v.broadcast(cutoff, 0))

    def _any_passes(self) -> Value:
        b, passes = self.builder, None
        for totals, cutoff in zip(self.totals, self.cutoffs, strict=True):
            least = b.load(totals[0])
            for total in totals[1:]:
                least = self.v.least(least, b.load(total))
            own = self._passes(least, cutoff)
            passes = own if passes is None else b.or_(passes, own)
        bits = ir.IntType(LANES)
        return b.icmp_unsigned("!=", b.bitcast(passes, bits), bits(0))

    def _report(self) -> None:
        b, v = self.builder, self.v
        for i, (totals, cutoff) in enumerate(zip(self.totals, self.cutoffs, strict=True)):
            mask = I64(0)
            for r, total in enumerate(map(b.load, totals)):
                v.store(self._as_floats(total), self.sums.data, i * PANEL + r * LANES)
                bits = b.zext(b.bitcast(self._passes(total, cutoff), ir.IntType(LANES)), I64)
                mask = b.or_(mask, b.shl(bits, I64(r * LANES)))
            b.store(mask, v.address(self.masks.data, i))


def _sweep_panels(_: Any, *kinds: Any) -> Any:
    """sweep_panels(step, height, panels, norms, first, stop, queries, ids, cutoffs, weights, p,
    sums, masks)

    Compare the `height` queries in `ids` with each panel from `first` on. Return the first panel
    where some sum is at most its query's cutoff, or `stop`. For that panel, `sums` receives all
    (height, PANEL) sums and `masks` a bit per row that passed. `height` is 1 or HEIGHTS[step].
    """

    def generate(builder: ir.IRBuilder, step: Value, height: Value, *arguments: Value) -> Value:
        def emit(case: int) -> Value:
            return _Sweep(builder, *divmod(case, 8), list(arguments)).emit()

        cases = {s * 8 + h for s, tall in enumerate(HEIGHTS) for h in (1, tall)}
        key = builder.add(builder.mul(step, I64(8)), height)
        return _switch(builder, key, sorted(cases), I64, emit)

    return signature_of(types.int64, kinds, generate)


def _box_distance(_: Any, *kinds: Any) -> Any:
    """box_distance(step, box, query, weights, p)

    Return the step's sum from `query` to the nearest point of `box`, which is (2, padded width).
    """

    def generate(builder: ir.IRBuilder, *arguments: Value) -> Value:
        step, box, query, weights, p = arguments
        v = Vectors(builder, BOX_LANES, p)
        width = builder.extract_value(box.shape, 1)

        def emit(case: int) -> Value:
            case = SQUARE if case in (DOT, BYTES) else case
            total = cgutils.alloca_once(builder, v.floats)
            builder.store(v.constant(0.0), total)
            with cgutils.for_range_slice(builder, I64(0), width, I64(BOX_LANES)) as (j, _):
                q = v.load(query.data, j)
                x = v.greatest(q, v.load(box.data, j))
                x = v.least(x, v.load(box.data, builder.add(j, width)))
                weight = v.load(weights.data, j) if case == DIFFER else None
                builder.store(v.add_coordinate(case, builder.load(total), x, q, weight), total)
            return _fold(v, builder.load(total), v.greatest if case == MAX else builder.fadd)

        cases = (DOT, SQUARE, ABS, MAX, DIFFER, POWER, BYTES)
        return _switch(builder, step, cases, ir.FloatType(), emit)

    return signature_of(types.float32, kinds, generate)


def _fold(v: Vectors, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    for shift in (4, 2, 1):
        picks = ir.Constant(v.ints, [lane ^ shift for lane in range(v.lanes)])
        vector = combine(vector, v.builder.shuffle_vector(vector, vector, picks))
    return v.builder.extract_element(vector, I32(0))


def signature_of(result: Any, kinds: Any, generate: Any) -> Any:
    """Wrap `generate(builder, *arguments)` as `intrinsic` expects of a variadic function."""
    kinds = [types.unliteral(kind) for kind in kinds]

    def spread(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Value:
        arguments = cgutils.unpack_tuple(builder, values[0])
        return generate(builder, *_unpack(context, builder, kinds, arguments))

    return result(types.StarArgTuple.from_types(kinds)), spread


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """prefetch(array, index): start loading the element at a flat `index`, which may be invalid."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        array, index = _unpack(context, builder, signature.args, values)
        pointer = builder.bitcast(builder.gep(array.data, [index]), I8.as_pointer())
        Vectors(builder, 1, None).call(
            "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1)
        )

    return types.void(array, types.int64), generate


def _lowest_bit(_: Any, mask: Any) -> Any:
    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, values: Any) -> Value:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


sweep_panels = intrinsic(_sweep_panels)
box_distance = intrinsic(_box_distance)
prefetch = intrinsic(_prefetch)
lowest_bit = intrinsic(_lowest_bit)
