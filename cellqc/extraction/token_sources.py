"""Precomputed tokens, which replace the encoder for particular files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from cellqc import registry
from cellqc.encoders.base import Encoder
from cellqc.encoders.field_tokens import FieldTokens
from cellqc.io.source import ImageSource


class TokenSource(Protocol):
    def has_tokens(self, path: Path, encoder: Encoder) -> bool:
        """Whether it holds the tokens of `encoder` for the image file at `path`."""

    def load_tokens(self, path: Path, encoder: Encoder) -> FieldTokens:
        """Called only where `has_tokens` is true."""


def find_token_source(path: Path, encoder: Encoder) -> TokenSource | None:
    """The first registered source that holds the tokens of `encoder` for the image file at `path`."""
    token_sources = (
        entry.load()(**entry.settings) for entry in registry.get_entries("token_source").values()
    )
    return next((source for source in token_sources if source.has_tokens(path, encoder)), None)


def requires_encoding(sources: Iterable[ImageSource], encoder: Encoder) -> bool:
    """Whether any readable image in `sources` lacks precomputed tokens of `encoder`."""
    return any(not source.problem and find_token_source(source.path, encoder) is None for source in sources)
