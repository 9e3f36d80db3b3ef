"""Compressed encoder tokens for the demo's synthetic fields, bundled so that the demo needs no download.

Each patch is stored as one index into each of two codebooks; the sum of the two entries approximates its
token. They are used only for a file that the demo wrote with the matching title. `python -m
benchmarks.demo_tokens` regenerates them.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from cellqc.core.resources import get_dashboard_directory
from cellqc.encoders.base import Encoder
from cellqc.encoders.field_tokens import FieldTokens, get_tokens_provenance
from cellqc.io import synthetic_marker
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder

TOKENS_FILE_NAME = "demo-tokens.npz"


@dataclass(frozen=True, eq=False)
class _BundledTokens:
    """`shapes` maps each field key to a height and width. `build_id` changes whenever the tokens are
    regenerated.
    """

    build_id: str
    shapes: dict[str, list[int]]
    arrays: dict[str, np.ndarray]

    @cached_property
    def codebooks(self) -> tuple[np.ndarray, np.ndarray]:
        axes = self.arrays["axes"].astype(np.float32)
        return self.arrays["coarse"] @ axes + self.arrays["centre"], self.arrays["fine"] @ axes


def get_demo_title(field_key: str) -> str:
    """Return the title for the image file of `field_key`, or "" if it has no bundled tokens."""
    bundled_tokens = _load_bundled_tokens()
    return f"{bundled_tokens.build_id} {field_key}" if field_key in bundled_tokens.shapes else ""


def is_demo_field(path: Path) -> bool:
    return bool(_read_field_key(path))


class DemoTokenSource:
    """The `TokenSource` for the files that the demo writes."""

    def has_tokens(self, path: Path, encoder: Encoder) -> bool:
        return encoder.provenance == get_pretrained_encoder().provenance and is_demo_field(path)

    def load_tokens(self, path: Path, encoder: Encoder) -> FieldTokens:
        field_key, bundled_tokens = _read_field_key(path), _load_bundled_tokens()
        (coarse_codes, fine_codes, visible), (height, width) = (
            bundled_tokens.arrays[f"field {field_key}"],
            bundled_tokens.shapes[field_key],
        )
        values = bundled_tokens.codebooks[0][coarse_codes] + bundled_tokens.codebooks[1][fine_codes]
        return FieldTokens(values.astype(np.float16), visible.astype(bool), (height, width))


def _read_field_key(path: Path) -> str:
    title = synthetic_marker.read_synthetic_title(path) if path.is_file() else ""
    field_key = title.partition(" ")[2]
    return field_key if field_key and title == get_demo_title(field_key) else ""


@cache
def _load_bundled_tokens() -> _BundledTokens:
    path = get_dashboard_directory() / "models" / TOKENS_FILE_NAME
    if path.is_file():
        with np.load(path) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
        if header["tokens"] == get_tokens_provenance(get_pretrained_encoder()):
            return _BundledTokens(header["edition"], header["shapes"], arrays)
    return _BundledTokens("", {}, {})
