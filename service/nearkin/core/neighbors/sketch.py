"""Moved to `prefilter.sketch`."""

from nearkin.core.neighbors.prefilter.sketch import choose_pivots as choose_pivots
from nearkin.core.neighbors.prefilter.sketch import sketch as sketch
