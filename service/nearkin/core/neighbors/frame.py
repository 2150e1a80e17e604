"""Moved to `prefilter.frame`."""

from nearkin.core.neighbors.prefilter.frame import along_axes as along_axes
