"""Vector code for the CPU at hand, as numba intrinsics."""
