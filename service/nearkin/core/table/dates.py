"""Reading dates and times, from text or from Arrow's own types."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from dateutil.relativedelta import relativedelta

from nearkin.core.arrays import Bools, Floats, Ints

# Which of two leading numbers, as in 3/4/2020, is the day. None means that nothing has shown it.
DayOrder = Literal["day first", "month first"] | None
ORDERS: tuple[DayOrder, ...] = ("day first", "month first")
# A year of two digits is in the 1900s from this one on.
FIRST_SHORT_YEAR = 69

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO_DAY, _ISO_TIME = r"[12]\d{3}-\d\d-\d\d", r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_COMPACT = r"(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\dZ?)"
_PARTS = (
    r"(?s)^(?P<day>.*?)(?:(?:[tT:]|,? +)(?P<clock>\d\d?:\d\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"(?P<zone>[a-zA-Z. ]*(?:[+-][\d:]+)?)(?: \([^()]*\))?)?$"
)
_NUMBER = r"[0-9]{5,13}([.,][0-9]+)?"
_COUNTS = (10_000, 70_000), (1e9, 2e9), (1e12, 2e12)
_MAY_BE_ORDERED = r"^\s*\d\d?[-/]"
_ORDERED = re.compile(r"(\d\d?)([-/])(\d\d?)\2(\d{4}|\d\d)", re.ASCII)
_DOTTED = re.compile(r"\d\d?\.\d\d?\.(\d{4}|\d\d)", re.ASCII)
_QUARTER = re.compile(r"(?i)(\d{4})?[- ]?q([1-4])(?(1)|[-/ ]?(\d{4}))")
# dateutil finds a date in nearly anything, such as 1-2-3 or 5 May. It gets only text with a month's
# name or a year of four digits, and a year or month that it fills in counts as not found.
_MAY_BE_DATE = re.compile(
    r"(?i)\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d{4}([-/.])\d\d?\1\d\d?"
    r"|(?=.*(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec))(?=.*\d\d).{5,60}",
    re.ASCII,
)
# Hours east of UTC. A zone of any other name counts as UTC, as a time without a zone does.
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}
_SHEET_DAYS_TO_1970 = 25_569
_DAY, _MONTH = relativedelta(days=1), relativedelta(months=1)
# Up to this many cells, a call into pyarrow costs more than it saves.
_FEW_CELLS = 16
_DAY_SECONDS = 86_400


class AmbiguousDateError(ValueError):
    """The text is two different dates, depending on the order of day and month."""


class _Period(NamedTuple):
    start: datetime
    length: relativedelta | None


class _Words(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """The library's century would move with today's date."""
        if century_specified or year > 99:
            return year
        return year + (1900 if year >= FIRST_SHORT_YEAR else 2000)


_WORDS = _Words()


def is_date(text: str) -> bool:
    """Return whether text is a date in some order. A bare number is one only in a date column."""
    is_number = text.replace(".", "", 1).isdecimal()
    return not (is_number or all(_read_each([text], own)[1][0] for own in ORDERS))


def as_year(value: object) -> int | None:
    return int(str(value)) if re.fullmatch("[12][0-9]{3}", str(value)) else None


def given_order(day_first: bool | None) -> DayOrder:
    return None if day_first is None else "day first" if day_first else "month first"


def day_order(texts: Iterable[str]) -> DayOrder:
    """Return the order that the first date with a number above 12 shows."""
    for found in map(_ORDERED.match, texts):
        if found and max(int(found[1]), int(found[3])) > 12:
            return "day first" if int(found[1]) > 12 else "month first"
    return None


@lru_cache(4096)  # A query's date is read several times, and most dates recur.
def microseconds(value: str | date, order: DayOrder) -> int:
    """Return the time since 1970, or raise `ValueError`. A time without a zone counts as UTC."""
    if isinstance(value, str):
        value = _read(value, order).start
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
        if _all_match(cells, _COMPACT):
            cells = pc.replace_substring_regex(cells, _COMPACT, r"\1-\2-\3:\4:\5")
        with suppress(pa.ArrowInvalid):  # A day or an hour does not exist.
            if _all_match(cells, f"{_ISO_DAY}({_ISO_TIME}Z?)?"):
                return microseconds_of(pc.ascii_rtrim(cells, "Z").cast(pa.timestamp("us")), order)
            if _all_match(cells, rf"{_ISO_DAY}{_ISO_TIME}[+-]\d\d:?\d\d"):
                return microseconds_of(cells.cast(pa.timestamp("us", "UTC")), order)
        if _all_match(cells, _NUMBER):
            numbers = pc.replace_substring(cells, ",", ".").cast(pa.float64())
            counts = _counted(numbers.to_numpy(zero_copy_only=False))
            if np.count_nonzero(np.isnan(counts)) == cells.null_count:
                return np.nan_to_num(counts).astype(np.int64), np.isnan(counts)
        # Few days, minutes and seconds make many moments, so the three are read apart.
        day, minute, second = _split(cells)
        starts, no_day = _read_each(day.dictionary.to_pylist(), order)
        minutes = (f"1970-01-01 {own}".strip() for own in minute.dictionary.to_pylist())
        offsets, no_time = _read_each(minutes, order)
        i, j = day.indices.to_numpy(), minute.indices.to_numpy()
        return starts[i] + offsets[j] + second, no_day[i] | no_time[j]
    unit = pa.timestamp("us", getattr(cells.type, "tz", None))
    moments = cells.cast(unit, safe=False).to_numpy(zero_copy_only=False)
    return moments.view(np.int64), np.isnat(moments)


def _all_match(cells: pa.Array, pattern: str) -> bool:
    found = (pc.match_substring_regex(own, f"^{pattern}$") for own in (cells[:_FEW_CELLS], cells))
    return all(pc.all(own, min_count=0).as_py() for own in found)


def orders_shown(cells: pa.Array) -> set[DayOrder]:
    """Return each order of day and month that one of the strings must be read in."""
    cells = cells.filter(pc.match_substring_regex(cells, _MAY_BE_ORDERED))
    starts = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(cells), 0, len("31/12/2020")).unique()
    found = filter(None, map(_ORDERED.match, starts.to_pylist()))
    texts = [text for text in {own[0] for own in found} if day_order([text])]
    is_unread = _read_each(texts, None)[1].tolist()
    return {day_order([text]) for text, unread in zip(texts, is_unread, strict=True) if not unread}


def without_order(cells: pa.Array, order: DayOrder) -> pa.Array:
    """Return the strings with dates such as 3/4/2020 in ISO form, which reads only one way."""
    counts, is_missing = microseconds_of(cells, order)
    iso = pa.array(counts, pa.timestamp("us"), mask=is_missing).cast(cells.type)
    iso = pc.replace_substring_regex(iso, r"( 00:00:00)?\.0+$", "")
    return pc.coalesce(
        pc.if_else(pc.match_substring_regex(cells, _MAY_BE_ORDERED), iso, cells), cells
    )


def _split(cells: pa.Array) -> tuple[pa.DictionaryArray, pa.DictionaryArray, Ints]:
    """Return each cell's day, its minute with the zone, and its microseconds after that minute."""
    coded = pc.dictionary_encode(cells.fill_null(""))
    parts = pc.extract_regex(pc.utf8_trim_whitespace(coded.dictionary), _PARTS)
    day, clock, second, zone = parts.flatten()
    minute = pc.binary_join_element_wise(clock, zone, pa.scalar("", clock.type))
    second = pc.utf8_lpad(
        pc.replace_substring(pc.utf8_slice_codeunits(second, 0, 9), ",", "."), 1, "0"
    )
    counts = np.rint(second.cast(pa.float64()).to_numpy() * 1e6).astype(np.int64)
    days, minutes = (own.dictionary_encode().take(coded.indices) for own in (day, minute))
    return days, minutes, counts[coded.indices.to_numpy()]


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
    """Return the first and last microsecond of a year, a shorter period or an exact time."""
    year = as_year(text)
    start, length = _Period(datetime(year, 1, 1), 12 * _MONTH) if year else _read(text, order)
    first = microseconds(start, None)
    if length is None or start.year == date.max.year:
        return first, first
    return first, microseconds(start + length, None) - 1


def _read(text: str, order: DayOrder) -> _Period:
    parts, order = ":" in text and re.match(_PARTS, text, re.ASCII), order or day_order([text])
    if not (parts and parts["clock"]):
        return _read_day(text, order)
    day = _read_day(parts["day"], order)
    second = timedelta(seconds=float((parts["second"] or "0")[:9].replace(",", ".")))
    return _Period(_parse(parts["clock"] + parts["zone"], day.start) + second, None)


def _read_day(text: str, order: DayOrder) -> _Period:
    if found := _ORDERED.fullmatch(text):
        if order is None and int(found[1]) != int(found[3]):
            raise AmbiguousDateError(text)
        day, month = (found[3], found[1]) if order == "month first" else (found[1], found[3])
        return _on(found[4], month, day)
    if _DOTTED.fullmatch(text):
        return _on(*reversed(text.split(".")))
    if re.fullmatch(_NUMBER, text):
        count = _counted(np.array(float(text.replace(",", "."))))
        if not np.isnan(count):
            moment = _EPOCH + timedelta(microseconds=int(count))
            return _Period(moment, _DAY if len(text) == 5 else None)
    if re.fullmatch(r"\d{4}-?(\d\d-?\d\d|W\d\d(-?\d)?)(T\d.*)?", text):
        length = None if "T" in text else 7 * _DAY if text[-3] == "W" else _DAY
        return _Period(datetime.fromisoformat(text), length)
    if found := _QUARTER.fullmatch(text):
        return _Period(datetime(int(found[1] or found[3]), 3 * int(found[2]) - 2, 1), 3 * _MONTH)
    text = re.sub(r"(?i)^([a-z]+)-(\d\d)$", lambda own: f"{own[1]} {_year(own[2])}", text)  # Jan-21
    if not _MAY_BE_DATE.fullmatch(text):
        raise ValueError(text)
    start, other = _parse(text, datetime(4, 1, 1)), _parse(text, datetime(8, 3, 2))
    if (start.year, start.month) != (other.year, other.month):
        raise ValueError(text)
    return _Period(start, None if ":" in text else _DAY if start == other else _MONTH)


def _counted(numbers: Floats) -> Floats:
    """Return the microseconds of a sheet's days, or of seconds or milliseconds since 1970."""
    ranges = [(low <= numbers) & (numbers < high) for low, high in _COUNTS]
    from_days = np.rint((numbers - _SHEET_DAYS_TO_1970) * _DAY_SECONDS) * 1e6
    return np.select(ranges, [from_days, np.rint(numbers * 1e6), np.rint(numbers * 1e3)], np.nan)


def _year(digits: str) -> int:
    return _WORDS.convertyear(int(digits), len(digits) > 2)


def _on(year: str, month: str, day: str) -> _Period:
    return _Period(datetime(_year(year), int(month), int(day)), _DAY)


def _parse(text: str, default: datetime) -> datetime:
    # The library would read GMT+1 as an hour west, as POSIX does.
    text = re.sub(r"(GMT|UTC)(?=[+-])", "", text.upper())
    try:
        return parser.parse(text, _WORDS, default=default, tzinfos=_offset)
    except ArithmeticError:
        raise ValueError(text) from None


def _offset(zone: str | None, seconds: int | None) -> int:
    return seconds or 3600 * _ZONES.get(zone or "", 0)
