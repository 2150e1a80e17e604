"""The vector registers of the CPU that numba compiles for, and the tile shapes that fill them."""

from numba.core.registry import cpu_target

_TRIPLE, _, _FLAGS = cpu_target.target_context.codegen().magic_tuple()
_FEATURES = {flag[1:] for flag in _FLAGS.split(",") if flag.startswith("+")}
_IS_X86 = _TRIPLE.startswith("x86")

# float32 values in one register.
LANES = 16 if "avx512bw" in _FEATURES else 8 if "avx2" in _FEATURES else 4
# A panel is PANEL rows that are scanned together. A tile is TILE queries against one panel.
# They are sized so that a tile's running sums fill three quarters of the vector registers.
PANEL = 64 if LANES == 16 else 16
TILE = 3 if _IS_X86 and LANES == 4 else 6
# Boxes and queries are padded to a multiple of this many coordinates.
BOX_LANES = 8

# How bytes are multiplied. "vnni" takes one instruction. "pairs" goes through 16-bit sums, which
# only have room for 7-bit codes. "plain" leaves it to the compiler, and is no faster than float32.
BYTE_PRODUCT = (
    "plain"
    if LANES == 4
    else "vnni"
    if ("avx512vnni" if LANES == 16 else "avxvnni") in _FEATURES
    else "pairs"
)
# Roughly the CPU cycles that a batch takes to compare one coordinate of a query and a row as bytes.
BYTE_CYCLES = {"vnni": 0.3, "pairs": 0.65, "plain": 1}[BYTE_PRODUCT] / (2 * LANES)
BYTE_TILE = 4 if BYTE_PRODUCT == "pairs" else TILE
# Quantized coordinates, called codes, run from −MAX_CODE to MAX_CODE.
MAX_CODE = 63 if BYTE_PRODUCT == "pairs" else 127
