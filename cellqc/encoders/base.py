"""The interface of an image encoder, and its lookup by registered name."""

from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cellqc import registry
from cellqc.core.progress import ProgressCallback, ignore_progress


class Encoder(Hashable, Protocol):
    """A frozen network that maps each square patch of a view to a token.

    Construction and the properties must work without the weights. Instances are hashable, and are shared
    between threads.
    """

    @property
    def patch_size(self) -> int:
        """The side of a patch, in pixels of a view."""

    @property
    def layer_count(self) -> int:
        """The number of layers that `encode` returns."""

    @property
    def provenance(self) -> dict[str, Any]:
        """Everything that determines the tokens of a view, as JSON data for cache keys and model files."""

    @property
    def download_megabytes(self) -> int:
        """The size of the weights that `install` downloads, or 0 if it downloads nothing."""

    def encode(self, view: np.ndarray) -> np.ndarray:
        """Return layers × tokens × width, as float32, for an RGB `view` on 0–255 whose sides are multiples
        of `patch_size`.

        Token 0 describes the whole view, and the patches follow in row-major order. The result depends on
        `view` alone. Missing weights are installed first.
        """

    def is_installed(self) -> bool:
        """Whether `encode` works without a download."""

    def install(
        self, weights_directory: Path | None = None, progress: ProgressCallback = ignore_progress
    ) -> Path:
        """Prepare for offline use, from `weights_directory` or by a download, and return the installed file.

        Raises `WeightsUnavailableError` if the weights cannot be obtained.
        """


def get_encoder(name: str) -> Encoder:
    return _create_encoder(registry.get_entry("encoder", name).name)


def get_default_encoder() -> Encoder:
    return get_encoder(registry.DEFAULT_ENCODER)


def encode_patches(encoder: Encoder, view: np.ndarray) -> np.ndarray:
    """Return the patch tokens as rows × columns × width, with the layers of each patch concatenated."""
    row_count, column_count = (side // encoder.patch_size for side in view.shape[:2])
    return encoder.encode(view)[:, 1:].swapaxes(0, 1).reshape(row_count, column_count, -1)


@cache
def _create_encoder(name: str) -> Encoder:
    entry = registry.get_entry("encoder", name)
    return entry.load()(**entry.settings)
