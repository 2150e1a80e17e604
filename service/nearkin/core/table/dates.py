"""Reading dates and times, from text or from Arrow's own types."""

import re
from calendar import monthrange
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Floats, Ints

# Which of two leading numbers, as in 3/4/2020, is the day. None means that nothing has shown it.
DayOrder = Literal["day first", "month first"] | None

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)? ?"
    r"(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?"
)
_YEAR, _NAME = r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3,9})\.?"
_SPELLINGS = [
    re.compile(spelling + _TIME, re.ASCII)
    for spelling in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<year>\d{4})[-/](?P<month>\d\d?)",
        r"(?P<month>\d\d?)[-/](?P<year>\d{4})",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}",
        rf"(?:[a-z]+, )?(?P<day>\d\d?)[- ]?{_NAME}[- ]?{_YEAR}",
        rf"(?:[a-z]+, )?{_NAME} (?P<day>\d\d?),? {_YEAR}",
        rf"{_NAME}[- ](?P<year>\d{{4}})",
    )
]
_ISO = r"^[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?$"
_DAY_AND_TIME = r"(?s)^(?P<day>.*?)(?P<time>(?:[tT]|,? +)\d\d?:\d\d.*)?$"
# Up to this many cells, a call into pyarrow costs more than it saves.
_FEW_CELLS = 16
_DAY_SECONDS = 86_400


class AmbiguousDateError(ValueError):
    """The text is two different dates, depending on the order of day and month."""


def _parts(text: str) -> dict[str, str] | None:
    text = text.lower()
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            parts = {name: part for name, part in match.groupdict().items() if part}
            month = parts.get("month", "1")
            return parts if month.isdecimal() or month in _MONTH_OF else None
    return None


def is_date(text: str) -> bool:
    return _parts(text) is not None


def as_year(value: object) -> int | None:
    return int(str(value)) if re.fullmatch("[12][0-9]{3}", str(value)) else None


def day_order(texts: Iterable[str]) -> DayOrder:
    """Return the order that the first date with a number above 12 shows."""
    for parts in map(_parts, texts):
        if parts and "first" in parts and max(int(parts["first"]), int(parts["next"])) > 12:
            return "day first" if int(parts["first"]) > 12 else "month first"
    return None


def microseconds(value: str | date, order: DayOrder) -> int:
    """Return the time since 1970, or raise `ValueError`. A time without a zone counts as UTC."""
    if isinstance(value, str):
        value = _read(value, order or day_order([value]))
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    return (value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def is_native(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(dtype) or pa.types.is_date(dtype))


def seconds(cells: pa.Array, order: DayOrder) -> Floats:
    """Return a date column's cells as seconds since 1970, with NaN for any that is no date."""
    counts, is_missing = microseconds_of(cells, order)
    return np.where(is_missing, np.nan, counts / 1e6)


def days(cells: pa.Array, order: DayOrder) -> Floats:
    return seconds(cells, order) / _DAY_SECONDS


def microseconds_of(cells: pa.Array, order: DayOrder) -> tuple[Ints, Bools]:
    """Return `microseconds` for each cell, and which cells are no date."""
    if not is_native(cells.type):
        if len(cells) <= _FEW_CELLS:
            return _read_each([cell and cell.strip() for cell in cells.to_pylist()], order)
        if pc.all(pc.match_substring_regex(cells, _ISO)).as_py():
            with suppress(pa.ArrowInvalid):  # A day or an hour does not exist.
                return microseconds_of(pc.ascii_rtrim(cells, "Z").cast(pa.timestamp("us")), order)
        # Few days and few times of day make many moments, so the two are read apart.
        day, time = _days_and_times(cells)
        starts, no_day = _read_each(day.dictionary.to_pylist(), order)
        times = (f"1970-01-01{own}" for own in time.dictionary.to_pylist())
        offsets, no_time = _read_each(times, order)
        i, j = day.indices.to_numpy(), time.indices.to_numpy()
        return starts[i] + offsets[j], no_day[i] | no_time[j]
    unit = pa.timestamp("us", getattr(cells.type, "tz", None))
    moments = cells.cast(unit, safe=False).to_numpy(zero_copy_only=False)
    return moments.view(np.int64), np.isnat(moments)


def orders_shown(cells: pa.Array) -> set[DayOrder]:
    """Return each order of day and month that one of the strings must be read in."""
    texts = _days_and_times(cells)[0].dictionary.to_pylist()
    texts = [text for text in texts if day_order([text])]
    is_unread = _read_each(texts, None)[1].tolist()
    return {day_order([text]) for text, unread in zip(texts, is_unread, strict=True) if not unread}


def _days_and_times(cells: pa.Array) -> list[pa.DictionaryArray]:
    coded = pc.dictionary_encode(cells.fill_null(""))
    parts = pc.extract_regex(pc.utf8_trim_whitespace(coded.dictionary), _DAY_AND_TIME)
    return [part.dictionary_encode().take(coded.indices) for part in parts.flatten()]


def _read_each(texts: Iterable[str | None], order: DayOrder) -> tuple[Ints, Bools]:
    counts: list[int | None] = []
    for text in texts:
        try:
            counts.append(microseconds(text or "", order))
        except ValueError:
            counts.append(None)
    is_missing = np.array([count is None for count in counts], np.bool_)
    return np.array([count or 0 for count in counts], np.int64), is_missing


def period(text: str, order: DayOrder) -> tuple[int, int]:
    """Return the first and last microsecond of a year, a month, a day or an exact time."""
    if year := as_year(text):
        return microseconds(date(year, 1, 1), None), microseconds(date(year + 1, 1, 1), None) - 1
    first, parts = microseconds(text, order), _parts(text) or {}
    if "hour" in parts:
        return first, first
    day = _read(text, order or day_order([text]))
    n_days = 1 if parts.keys() & {"day", "first"} else monthrange(day.year, day.month)[1]
    return first, first + n_days * 86_400_000_000 - 1


def _read(text: str, order: DayOrder) -> datetime:
    if (parts := _parts(text)) is None:
        raise ValueError(text)
    day, month = parts.get("day", "1"), parts.get("month", "")
    if "first" in parts:
        day, month = parts["first"], parts["next"]
        if order is None and int(day) != int(month):
            raise AmbiguousDateError(text)
        day, month = (month, day) if order == "month first" else (day, month)
    year, hour = int(parts["year"]), int(parts.get("hour", 0))
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    zone = parts.get("zone", "z")
    return datetime.fromisoformat(
        f"{year:04}-{_MONTH_OF.get(month) or int(month):02}-{int(day):02}T{hour:02}:"
        f"{parts.get('minute', '00')}{parts.get('second', '')}{'Z' if zone.isalpha() else zone}"
    )
