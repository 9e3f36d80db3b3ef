"""One decoded field, in the working range."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from cellqc.core.cached_property import lockless_cached_property

_STRIP_HEIGHT = 64


@dataclass(frozen=True, eq=False)
class ImageData:
    """`pixels` is height × width × channels on 0–255, as uint8 or, for higher bit depths, float32.

    A "grey" image has one channel and a "colour" one is RGB. A "pair" is a nuclear stain, then a protein
    stain. "channels" is any other stack of stains.
    """

    pixels: np.ndarray
    kind: Literal["grey", "colour", "pair", "channels"] = "grey"
    pixel_size_um: float | None = None

    @classmethod
    def from_array(cls, array: np.ndarray, pixel_size_um: float | None = None) -> "ImageData":
        """Wrap a grayscale or RGB `array` that is already on 0–255."""
        pixels = array if array.dtype == np.uint8 else array.astype(np.float32, copy=False)
        if pixels.ndim == 2:
            return cls(pixels[..., None], "grey", pixel_size_um)
        return cls(pixels, "colour", pixel_size_um)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @lockless_cached_property
    def gray(self) -> np.ndarray:
        """Contiguous float32 on 0–255: the luma of RGB, the protein of a pair, or else the mean of the
        channels.
        """
        if self.kind == "colour":
            gray = np.empty(self.shape, np.float32)
            # Convert in strips, since allocating a float copy of the image costs more than the conversion.
            for top in range(0, len(gray), _STRIP_HEIGHT):
                strip = self.pixels[top : top + _STRIP_HEIGHT].astype(np.float32, copy=False)
                gray[top : top + _STRIP_HEIGHT] = cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY)
            return gray
        if self.kind == "channels":
            return self.pixels.mean(axis=2, dtype=np.float32)
        return np.ascontiguousarray(self.pixels[..., -1], dtype=np.float32)

    @property
    def rgb(self) -> np.ndarray:
        """Three channels on 0–255. A pair shows its protein in green and its nuclei in magenta."""
        if self.kind == "colour":
            return self.pixels
        if self.kind == "pair":
            return self.pixels[..., [0, 1, 0]]
        return np.repeat(self.pixels if self.kind == "grey" else self.gray[..., None], 3, axis=2)

    def crop(self, rows: slice, columns: slice) -> "ImageData":
        return ImageData(self.pixels[rows, columns], self.kind, self.pixel_size_um)
