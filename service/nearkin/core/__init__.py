"""Plain functions over arrays, with no I/O, clock or unseeded randomness."""
