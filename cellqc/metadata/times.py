"""Parse times in file names and tables into a label and a numeric sort key."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from cellqc.core.errors import InvalidTableError


class ParsedTime(NamedTuple):
    # Hours since the start of culture or since 1970, or the index of a time point.
    sort_key: float
    label: str

    @property
    def timestamp(self) -> datetime | None:
        """The date and time, or None for an elapsed time or a time point."""
        return from_epoch_hours(self.sort_key) if self.sort_key > _MAX_ELAPSED_HOURS else None

    @property
    def is_time_point(self) -> bool:
        """Whether this is only a scan index, which gives no elapsed hours."""
        return self.label.startswith("time ") or self.label.lstrip("-").replace(".", "").isdecimal()


_MAX_ELAPSED_HOURS = 250_000
_EPOCH = datetime(1970, 1, 1)
_TIME_OF_DAY = r"(?:(?:[ _T-]|[ _]at[ _])(\d\d)[:.h_-]?(\d\d)(?:m|[:.m_-]?(\d\d)s?))?"
_DATE = re.compile(
    rf"(?<![0-9])((?:19|20)\d\d)[y._-]?(0[1-9]|1[0-2])[m._-]?([0-2]\d|3[01])d?{_TIME_OF_DAY}(?![0-9])"
)
# The prefix of a Cytation directory name, such as 240325_143000.
_SHORT_DATE = re.compile(
    r"(?<![0-9])([12]\d)(0[1-9]|1[0-2])([0-2]\d|3[01])_([0-2]\d)([0-5]\d)[0-5]\d(?![0-9])"
)
_ELAPSED = re.compile(r"(?<![0-9])(\d{1,3})d(\d\d)h(\d\d)m")
_DAYS = re.compile(r"(?<![a-z])(?:day|div)[ _-]?(\d{1,4})(?!\d)", re.IGNORECASE)
_SHORT_DAYS = re.compile(r"(?<![a-zA-Z0-9])d(\d{1,3})(?![a-zA-Z0-9])")
_HOURS = re.compile(r"(?<![a-zA-Z0-9.])(\d{1,4}(?:\.\d+)?) ?h(?:rs?|ours?)?(?![a-zA-Z0-9])")
_WEEKS = re.compile(r"(?<![a-z])(?:week|wk)[ _-]?(\d{1,3})(?!\d)", re.IGNORECASE)
_TIME_POINT = re.compile(r"(?<![a-z])(?:time[ _-]?point[ _-]?|time[ _-]?|tp|t)(\d{1,6})(?!\d)", re.IGNORECASE)
# Matches every supported time notation.
ANY_TIME = re.compile(
    "|".join(
        f"(?i:{pattern.pattern})" if pattern.flags & re.IGNORECASE else pattern.pattern
        for pattern in (_DATE, _SHORT_DATE, _ELAPSED, _DAYS, _SHORT_DAYS, _HOURS, _WEEKS, _TIME_POINT)
    )
)


def to_epoch_hours(timestamp: datetime) -> float:
    """Convert a naive local `timestamp` to hours since 1970."""
    return (timestamp - _EPOCH).total_seconds() / 3600


def from_epoch_hours(hours: float) -> datetime:
    return _EPOCH + timedelta(seconds=round(3600 * hours))


def make_calendar_time(*parts: int) -> ParsedTime | None:
    """Build a time from year, month, day and optionally hour and minute. Return None if they are invalid."""
    try:
        timestamp = datetime(*parts)  # type: ignore[arg-type]
    except ValueError:
        return None
    return ParsedTime(
        to_epoch_hours(timestamp), timestamp.strftime("%Y-%m-%d %H:%M" if len(parts) > 3 else "%Y-%m-%d")
    )


def make_time_point(index: int) -> ParsedTime:
    return ParsedTime(index, f"time {index}")


def find_time(text: str) -> ParsedTime | None:
    """Find a time in a file or directory name. Elapsed culture time takes precedence over a date."""
    if match := _ELAPSED.search(text):
        days, hours, minutes = map(int, match.groups())
        return ParsedTime(24 * days + hours + minutes / 60, f"{days}d {hours:02}:{minutes:02}")
    if match := _DAYS.search(text) or _SHORT_DAYS.search(text):
        return ParsedTime(24 * int(match[1]), f"day {int(match[1])}")
    if match := _HOURS.search(text):
        return ParsedTime(float(match[1]), f"{float(match[1]):g} h")
    if match := _WEEKS.search(text):
        return ParsedTime(168 * int(match[1]), f"week {int(match[1])}")
    if date := find_date(text):
        return date
    match = _TIME_POINT.search(text)
    return make_time_point(int(match[1])) if match else None


def find_date(text: str) -> ParsedTime | None:
    if match := _DATE.search(text):
        parts = [int(part) for part in match.groups()[:5] if part]
        return make_calendar_time(*parts) or make_calendar_time(*parts[:3])
    match = _SHORT_DATE.search(text)
    return make_calendar_time(2000 + int(match[1]), *map(int, match.groups()[1:])) if match else None


_DAY_AND_MONTH = re.compile(r"(\d\d?)[./-](\d\d?)[./-](?:\d\d){1,2}(?!\d)")
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)


def parse_time(text: str, day_first: bool = True) -> ParsedTime | None:
    """Parse a table cell or user input: a date, a time in file name notation, or a plain number."""
    text = text.strip()[:100]
    day_month_match = _DAY_AND_MONTH.match(text)
    if (
        day_month_match
        or re.match(r"\d{4}[./-]\d", text)
        or _MONTH_NAME.search(text)
        and re.search(r"\d\D+\d", text)
    ):
        from dateutil import parser

        with suppress(ValueError, ArithmeticError):
            time_tuple = parser.parse(
                text, dayfirst=bool(day_month_match) and day_first, ignoretz=True
            ).timetuple()
            return make_calendar_time(*time_tuple[: 5 if any(time_tuple[3:5]) else 3])
    if match := re.fullmatch(r"(\d{1,4})d (\d\d):(\d\d)", text):
        text = "{}d{}h{}m".format(*match.groups())
    if match := re.fullmatch(r"(\d{1,4}) ?d(?:ays?)?", text, re.IGNORECASE):
        text = f"day {match[1]}"
    if time := find_time(text) or find_time(text.lower()):
        return time
    if re.fullmatch(r"-?\d{1,9}(?:[.,]\d+)?", text):
        value = float(text.replace(",", "."))
        return ParsedTime(value, f"{value:.10g}")
    return None


def convert_serial_date(cell: str) -> str:
    """Convert a spreadsheet serial date (days since 1900) to ISO format. Return other cells unchanged."""
    if not re.fullmatch(r"[3-6]\d{4}(?:\.\d+)?", cell):
        return cell
    return (datetime(1899, 12, 30) + timedelta(minutes=round(float(cell) * 1440))).isoformat(" ")


def normalize_times(cells: Sequence[str], line_numbers: Sequence[int]) -> list[str]:
    """Normalize a column of times. Whether the day or the month comes first is inferred from all `cells`."""
    date_matches = [
        (match, line_number)
        for cell, line_number in zip(cells, line_numbers, strict=True)
        if (match := _DAY_AND_MONTH.match(cell))
    ]
    day_first = any(int(match[1]) > 12 or "." in match[0] for match, _ in date_matches)
    month_first = any(int(match[2]) > 12 for match, _ in date_matches)
    for match, line_number in date_matches if day_first == month_first else ():
        if int(match[1]) != int(match[2]):
            raise InvalidTableError(
                f"Line {line_number}: the date {match[0]} may have the day or the month first. Write dates as 2024-03-25."
            )
    labels = {cell: time.label if (time := parse_time(cell, day_first)) else cell for cell in set(cells)}
    return [labels[cell] for cell in cells]
