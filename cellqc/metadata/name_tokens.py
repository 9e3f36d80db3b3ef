"""Split a file name into typed tokens, independently of their order."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from cellqc.io.channels import STAIN_PATTERN
from cellqc.metadata.times import ANY_TIME


class TokenKind(Enum):
    """The meaning of a token."""

    TIME = auto()
    # How the image was acquired or saved: magnification, channel, depth, side, "copy".
    ACQUISITION = auto()
    SLIDE = auto()
    WELL = auto()
    COLONY = auto()
    # A dish or a clone is a specimen where there are many, and a batch where there are few.
    CULTURE = auto()
    # Specimen numbering restarts in each batch: a plate, a passage or a cell line.
    BATCH = auto()
    # A view or a shot: `field2`, `IMG_0007`.
    SHOT = auto()
    # The remaining kinds have no meaning without context: `Foo3`, `Ann`, `12`, `b`.
    NUMBERED = auto()
    WORD = auto()
    NUMBER = auto()
    LETTER = auto()


class NameToken(NamedTuple):
    """`colony 012` has the word "colony" and the value "12". A bare number keeps its leading zeros."""

    kind: TokenKind
    word: str
    value: str


# Keywords that are followed by a number. Other words are judged by how they vary among the names.
_KEYWORDS_BY_KIND = {
    TokenKind.TIME: r"d|t|tp|day|div|week|wk|hour|min|time|tag|woche|jour|d[ií]a|giorno|dag|frame",
    TokenKind.ACQUISITION: r"z|w|ch|channel|zoom|mag|obj",
    TokenKind.SLIDE: r"slide|specimen|patient|coverslip",
    TokenKind.WELL: r"well",
    TokenKind.COLONY: r"[ck]ol(?:[oô]n(?:y|i[ae]))?|embryo|organoid|spheroid|drop",
    TokenKind.CULTURE: r"dish|flask|fl|[ck]lone?",
    TokenKind.BATCH: r"p|passage|plat+e|batch|exp(?:eriment)?|lini?e|donor|class|grade",
    TokenKind.SHOT: r"s|f|view|field|fov|site|pos(?:ition)?|scene|xy|roi|region|area|zone|spot|loc(?:ation)?|tile"
    r"|img|image|pic(?:ture)?|(?:ph|f)oto|bild|snap|shot|capture|dsc[nf]?",
}
_KEYWORD = re.compile("|".join(f"(?P<{kind.name}>{words})" for kind, words in _KEYWORDS_BY_KIND.items()))
_ACQUISITION_WORD = re.compile(
    r"left|right|top|bottom|up|down|cent(?:re|er)|middle|edge|before|after|zoom|overview|copy|original|gr[ae]y"
    r"|rgb|raw|crop(?:ped)?|mask|overlay|merged|edited|small|thumb"
)
_WEEKDAY = re.compile(r"(?:mon|tues|wednes|thurs|fri|satur|sun)day")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_HASH = re.compile(
    r"(?i)(?<![a-z0-9])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f]+\d+[a-f])[0-9a-f]{8,})(?![a-z0-9])"
)
# A time of day must follow a date, and a specimen id can resemble one, so the date is kept as one token.
_DATE = re.compile(
    r"(?i)(?<![a-z\d])(?:"
    r"(?:19|20)\d\d[y._-]?(?:0[1-9]|1[0-2])[m._-]?(?:[0-2]\d|3[01])d?"
    r"(?:(?:[ _t-]|[ _]at[ _])(?:[01]\d|2[0-3])(?:[:.h-]?[0-5]\d[:.m-]?[0-5]\ds?|[:.h][0-5]\dm?))?"
    r"|\d\d?([._-])\d\d?\1(?:19|20)\d\d|(?:19|20)\d\d([._-])\d\d?\2\d\d?|\d\d\.\d\d\.\d\d"
    r"|[12]\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])"
    rf"|\d\d?([ -]?){_MONTH}(?:\3(?:20)?\d\d)?|\d+d\d\dh\d\dm|\d+(?:\.\d+)? ?h(?:rs?|ours?)?"
    r")(?![a-z\d])"
)
_QUANTITY = re.compile(
    r"(?i)(?<![a-z\d.])\d+(?:\.\d+)? ?(?:x|[unmµ]m|[nmu]g|ms|min|bit|px|k|%)(?![a-z\d])|x\d{1,3}(?!\d)"
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_TOKEN = re.compile(r"([^\W\d_]+)(?:([ _#.-]?)([0-9]+))?|[0-9]+")
_WORD_WITH_LETTER = re.compile(r"([^\W\d_]{4,})[ _-]([A-Z])(?![^\W_])")


@lru_cache(4096)
def _get_keyword_kind(word: str) -> TokenKind | None:
    match = _KEYWORD.fullmatch(word)
    return TokenKind[match.lastgroup] if match and match.lastgroup else None


@lru_cache(4096)
def tokenize_name(text: str) -> tuple[NameToken, ...]:
    """Tokenize a directory name, or a file name without its extension.

    >>> [(token.kind.name, token.value) for token in tokenize_name("2024-03-10_H9_Colony 02_10x")]
    [('TIME', '2024-03-10'), ('ACQUISITION', '10x'), ('NUMBERED', '9'), ('COLONY', '2')]
    """
    tokens: list[NameToken] = []
    for kind, pattern in (
        (TokenKind.NUMBER, _HASH),
        (TokenKind.TIME, _DATE),
        (TokenKind.ACQUISITION, _QUANTITY),
        (TokenKind.ACQUISITION, STAIN_PATTERN),
    ):
        if matched_tokens := [NameToken(kind, "", match[0].lower()) for match in pattern.finditer(text)]:
            tokens += matched_tokens
            text = pattern.sub("/", text)
    text = _CAMEL_CASE_BOUNDARY.sub(" ", text)
    for match in _WORD_WITH_LETTER.finditer(text):
        if keyword_kind := _get_keyword_kind(match[1].lower()):
            tokens.append(NameToken(keyword_kind, match[1].lower(), match[2].lower()))
            text = text.replace(match[0], "/")
    return (*tokens, *_iter_word_and_number_tokens(text.casefold()))


def _iter_word_and_number_tokens(text: str) -> Iterator[NameToken]:
    for match in _TOKEN.finditer(text):
        word, separator, digits = match.groups()
        if not word:
            yield NameToken(TokenKind.NUMBER, "", match[0])
            continue
        kind = (
            TokenKind.ACQUISITION
            if not separator and _ACQUISITION_WORD.fullmatch(word)
            else _get_keyword_kind(word)
        )
        # `colony 3` is one token, but `Ann 3` and `d 3` are two.
        if digits and (not separator or kind and len(word) > 1):
            yield NameToken(kind or TokenKind.NUMBERED, word, digits.lstrip("0") or "0")
            continue
        if _WEEKDAY.fullmatch(word):
            yield NameToken(TokenKind.TIME, "", word)
        elif _ACQUISITION_WORD.fullmatch(word):
            yield NameToken(TokenKind.ACQUISITION, "", word)
        else:
            yield NameToken(TokenKind.LETTER if len(word) == 1 else TokenKind.WORD, "", word)
        if digits:
            yield NameToken(TokenKind.NUMBER, "", digits)


def is_time(text: str) -> bool:
    """Return whether all of `text` denotes a time, as `day 3` and `2024-03-10` do."""
    return bool(ANY_TIME.fullmatch(text)) or {token.kind for token in tokenize_name(text)} == {TokenKind.TIME}
