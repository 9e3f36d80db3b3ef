"""Image sources and their load settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cellqc.core.errors import InvalidParameterError

# The reader of release 0.1.0. Its models and projects keep using it, so that their grades and masks do not
# change.
FIRST_READER_VERSION = 1
READER_VERSION = 2
DepthMode = Literal["sharpest", "max", "mean", "each"]

_PLANE_SUFFIX_PATTERN = re.compile(r" \[((?:[a-z]+ \d+, )*[a-z]+ \d+)\]$")


@dataclass(frozen=True)
class LoadSettings:
    """The settings that determine the decoded pixels. They are saved with a model and are part of cache
    keys.
    """

    depth: DepthMode = "sharpest"
    # A channel number (from 1) or a substring of the file name. With both set, fields load as pairs. With
    # one, that channel loads alone; "each" treats every file as a field.
    nucleus: str | None = None
    protein: str | None = None
    # The camera's bit depth. It overrides the depth that a 16-bit file declares or its values suggest.
    bit_depth: int | None = None
    # Increment `READER_VERSION` whenever a valid file would decode to different pixels.
    reader_version: int = READER_VERSION

    def __post_init__(self) -> None:
        if self.bit_depth is not None and self.bit_depth not in range(8, 17):
            raise InvalidParameterError("The bit depth must be a whole number from 8 to 16.")


def encode_load_settings(settings: LoadSettings) -> dict[str, Any]:
    """Return the stored form, which model files, pixel classifier files and provenance keys use."""
    return {
        "depth": settings.depth,
        "nucleus": settings.nucleus,
        "protein": settings.protein,
        "bit_depth": settings.bit_depth,
        "reading": settings.reader_version,
    }


def decode_load_settings(stored: Mapping[str, Any]) -> LoadSettings:
    return LoadSettings(
        depth=stored["depth"],
        nucleus=stored["nucleus"],
        protein=stored["protein"],
        bit_depth=stored["bit_depth"],
        reader_version=stored["reading"],
    )


@dataclass(frozen=True)
class ImageSource:
    """One input: a field in a file or, with a `problem`, something that cannot be graded."""

    # The display name: the POSIX path below the input directory or zip, and the plane if there are several.
    name: str
    path: Path
    # The scene, position, time point or slice, as numbered by `stack.iter_fields`.
    plane: int = 0
    # The nuclear stain's file, where the two stains are separate files. `path` is then the protein's.
    nucleus_path: Path | None = None
    problem: Literal["unreadable", "skipped"] | None = None
    reason: str = ""
    # The hashes of `path` and `nucleus_path` ("" for none), if a project already has them.
    content_hashes: tuple[str, str] | None = None
    # Serialized object masks, which are used instead of running the recipe's segmenter.
    object_masks: tuple[bytes, ...] = ()
    # A user-facing note on how a readable field was read.
    note: str = ""
    # The absolute POSIX path that `name` is relative to. A zip counts as a directory.
    base_directory: str = ""


def split_plane_suffix(name: str) -> tuple[str, str]:
    """Split a name such as "a.czi [scene 2]" into the file "a.czi" and the plane "scene 2"."""
    match = _PLANE_SUFFIX_PATTERN.search(name) if name.endswith("]") else None
    return (name[: match.start()], match[1]) if match else (name, "")
