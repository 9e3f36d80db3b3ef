"""Vectors for many samples, with the blocks that they are made of."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellqc import registry
from cellqc.core.errors import UnusableImageError
from cellqc.encoders.base import get_encoder
from cellqc.io.region import Region
from cellqc.registry import Part
from cellqc.registry.types import ENCODER_SETTING

# (name, width) in column order. A name is the descriptor's, then "/" and its own block's if it has several.
Blocks = tuple[tuple[str, int], ...]


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """A float32 row per sample."""

    values: np.ndarray
    blocks: Blocks

    def select_rows(self, indices: np.ndarray | Sequence[int]) -> "FeatureMatrix":
        return FeatureMatrix(self.values[np.asarray(indices)], self.blocks)

    def to_bytes(self) -> bytes:
        return json.dumps(self.blocks).encode() + b"\n" + self.values.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes, row_count: int = 1) -> "FeatureMatrix":
        header, _, values = data.partition(b"\n")
        return cls(
            np.frombuffer(values, np.float32).reshape(row_count, -1), tuple(map(tuple, json.loads(header)))
        )


def compute_block_slices(blocks: Iterable[Sequence]) -> list[slice]:
    widths = [width for _, width in blocks]
    return [slice(int(end) - width, int(end)) for width, end in zip(widths, np.cumsum(widths), strict=True)]


def get_encoder_name(descriptor: Part) -> str | None:
    """The name of the encoder that `descriptor` runs, or None if it runs none."""
    entry = registry.get_descriptor(descriptor.name)
    return entry.encoder and (entry.settings | descriptor.settings).get(ENCODER_SETTING, entry.encoder)


def build_descriptor_arguments(descriptor: Part) -> dict[str, Any]:
    """The keyword arguments of the descriptor's function: its settings, and the encoders that it declares."""
    entry = registry.get_descriptor(descriptor.name)
    arguments = entry.settings | descriptor.settings
    if encoder_name := get_encoder_name(descriptor):
        arguments.pop(ENCODER_SETTING, None)
        arguments["encoder"] = get_encoder(encoder_name)
    if entry.field_encoder:
        arguments["field_encoder"] = get_encoder(entry.field_encoder)
    return arguments


def run_descriptor(region: Region, descriptor: Part) -> tuple[np.ndarray, Blocks]:
    """Return the vector of `descriptor` and its blocks. Raises `UnusableImage` where it is undefined."""
    output = registry.get_descriptor(descriptor.name).load()(region, **build_descriptor_arguments(descriptor))
    if isinstance(output, dict):
        vectors_by_block = {
            f"{descriptor.name}/{block}": np.ravel(vector) for block, vector in output.items()
        }
    else:
        vectors_by_block = {descriptor.name: np.ravel(output)}
    blocks = tuple((name, len(vector)) for name, vector in vectors_by_block.items())
    return np.concatenate(list(vectors_by_block.values()), dtype=np.float32), blocks


def describe_regions(regions: Sequence[Region], descriptor: Part) -> FeatureMatrix:
    """Return a row for each of `regions`. Raises `UnusableImageError` if any value is not finite."""
    vectors, blocks = zip(*(run_descriptor(region, descriptor) for region in regions), strict=True)
    values = np.stack(vectors)
    if not np.isfinite(values).all():
        raise UnusableImageError(f"The {descriptor.name} features of this image are undefined.")
    return FeatureMatrix(values, blocks[0])
