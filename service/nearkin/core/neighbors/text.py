"""Moved to `local.text`."""

from nearkin.core.neighbors.local.text import suits_text_index as suits_text_index
