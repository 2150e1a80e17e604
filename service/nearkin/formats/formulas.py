"""The apostrophe that makes a spreadsheet show a CSV cell as text, and not run it as a formula.

Text that already has apostrophes before a formula gets one more, so reading undoes writing exactly.
"""

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest.spelling import UNSIGNED

_FORMULA = r"^'*([\t\r]|\s*[-=+@]\s*\S)"
_NEGATIVE = f"^'*-{UNSIGNED}$"


def escape_formulas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(_needs_apostrophe(text), pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unescape_formulas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(is_marked := pc.starts_with(text, "'")).as_py():
        return text
    is_escaped = pc.and_(is_marked, _needs_apostrophe(text))
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(text, 1), text)


def _needs_apostrophe(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_not(*(pc.match_substring_regex(text, own) for own in (_FORMULA, _NEGATIVE)))
