"""Timestamps are stored in UTC and displayed in the local time zone."""

from datetime import UTC, datetime


def get_utc_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def to_local_time(timestamp: str) -> datetime:
    return datetime.fromisoformat(timestamp).astimezone()
