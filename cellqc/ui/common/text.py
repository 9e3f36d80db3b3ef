"""Text formatting and escaping for Streamlit's Markdown."""

import re

from cellqc.core.timestamps import to_local_time

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Links, emoji codes and arrows are detected after unescaping, so a word joiner (U+2060) is inserted in them.
_AUTO_FORMAT_TRIGGER = re.compile(r"(:(?=\S)|@|www(?=\.)|-(?=[->])|[<>](?=[-=])|~(?==))", re.IGNORECASE)


def escape_markdown(text: object) -> str:
    """Return Markdown that renders `text` literally, on one line."""
    return _PUNCTUATION.sub(r"\\\g<0>", _AUTO_FORMAT_TRIGGER.sub("\\1\u2060", " ".join(str(text).split())))


def format_nonbreaking(text: str) -> str:
    """Return Markdown that wraps only at the " · " separators in `text`."""
    return " · ".join(escape_markdown(item).replace(" ", "\u00a0") for item in text.split(" · "))


def format_timestamp(timestamp: str) -> str:
    """Format a stored `timestamp` in local time."""
    return to_local_time(timestamp).strftime("%d %b %Y, %H:%M").lstrip("0")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_swatch(color: str) -> str:
    """Return Markdown for a small square filled with `color`."""
    return f':color[■]{{foreground="{color}"}}'
