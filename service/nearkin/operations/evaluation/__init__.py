"""Figures, curves, thresholds, tuning and comparisons, all computed on test rows."""
