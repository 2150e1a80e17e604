"""The kernels for other CPUs, by forcing numba's target in a process of its own."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from nearkin.core.neighbors.simd import cpu

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="forces x86 targets"),
]

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+sse4.2,+popcnt"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"

# Emits the tiles alone, for the forced x86 target or with NEON's shapes for aarch64. Nothing runs.
ASSEMBLY = """
import re, sys, llvmlite.binding as llvm, numba, numpy as np
from nearkin.core.neighbors.simd import cpu
if sys.argv[1] == "aarch64":
    cpu.TILE = cpu.BYTE_TILE = 6
from nearkin.core.neighbors.simd.tile import box_distance, sweep_panels
bare = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

@numba.njit("f8(i8, f4[:, :, ::1], f4[:, ::1], i8[::1], f4[::1], f4)", _nrt=False, **bare)
def tiles(i, cube, grid, ids, row, p):
    found = sweep_panels(i, ids[0], cube, grid, ids[1], ids[2], grid, ids, row, row, p, grid, ids)
    return found + box_distance(i, grid, row, row, p)

if sys.argv[1] == "aarch64":
    llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
    text = re.sub("(?m)^target .*$", "", tiles.inspect_llvm(tiles.signatures[0]))
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(features="+neon")
    print(machine.emit_assembly(llvm.parse_assembly(text)))
else:
    print(tiles.inspect_asm(tiles.signatures[0]))
"""


def run_for(cpu_name, features, *arguments):
    forced = os.environ | {"NUMBA_CPU_NAME": cpu_name, "NUMBA_CPU_FEATURES": features}
    ended = subprocess.run([sys.executable, *arguments], env=forced, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout[-4000:] + ended.stderr[-4000:]
    return ended.stdout


@pytest.mark.parametrize(
    ("cpu_name", "features", "lanes"), [("haswell", AVX2, 8), ("x86-64", "+sse2", 4)]
)
def test_narrower_vectors_give_the_answers_of_brute_force(
    cpu_name, features, lanes, cache, monkeypatch
):
    if lanes > cpu.LANES:
        pytest.skip("this CPU lacks AVX2")
    # In a shared cache, each kernel would be compiled for only one CPU at a time.
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache.mkdir(f"kernels-{cpu_name}")))
    probe = "from nearkin.core.neighbors.simd.cpu import LANES; print(LANES)"
    assert int(run_for(cpu_name, features, "-c", probe)) == lanes
    tests = [Path(__file__).with_name(f"test_{name}.py") for name in ("exactness", "axes")]
    chosen = "every_l2_filter or (every_metric and 400) or every_row or most_of_the_table"
    assert " passed" in run_for(cpu_name, features, "-m", "pytest", "-qx", *tests, "-k", chosen)


@pytest.mark.parametrize(
    ("architecture", "cpu_name", "features", "instructions"),
    [
        ("x86", "haswell", AVX2, ["vfnmadd231ps", "vpmaddubsw", "ymm"]),
        ("x86", "cascadelake", f"{AVX512},+avx512vnni", ["vpdpbusd", "zmm"]),
        ("x86", "alderlake", f"{AVX2},+avxvnni", ["vpdpbusd", "ymm"]),
        ("aarch64", "x86-64", "+sse2", ["fmls", "fabd", ".4s"]),
    ],
)
def test_the_tiles_compile_to_vector_code(architecture, cpu_name, features, instructions):
    assembly = run_for(cpu_name, features, "-c", ASSEMBLY, architecture)
    assert [name for name in instructions if name not in assembly] == []
