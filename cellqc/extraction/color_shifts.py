"""How a color field's feature vector moves when its colors are rendered differently."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.provenance import build_provenance
from cellqc.features.matrix import run_descriptor
from cellqc.features.normalization import rescale_descriptors
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.registry import Recipe

# Part of the cache key. Increment it whenever the renderings change.
VERSION = 1
_STRETCH_PERCENTILES = (0.5, 99.5)


def get_color_shifts(cached_image: CachedImage, recipe: Recipe) -> np.ndarray:
    """Return renderings × features: each rendering's vector minus the field's. A grayscale field has no rows."""
    properties = cached_image.get_properties()
    descriptors = rescale_descriptors(recipe, properties.shape, properties.pixel_size_um)
    (vector,) = cached_image.get_features(descriptors, ()).values

    def compute_shifts() -> bytes:
        shifts = [
            np.concatenate([run_descriptor(region, descriptor)[0] for descriptor in descriptors]) - vector
            for region in map(Region, iter_renderings(cached_image.image))
        ]
        return np.array(shifts, np.float32).tobytes()

    provenance = build_provenance(cached_image.load_settings, descriptors=descriptors)
    stored = cached_image.get_or_compute(compute_shifts, "color shifts", VERSION, provenance)
    return np.frombuffer(stored, np.float32).reshape(-1, len(vector))


def iter_renderings(image: ImageData) -> Iterator[ImageData]:
    """Yield an RGB `image` in grayscale, and contrast-stretched over all channels and then by channel."""
    if image.kind != "colour":
        return
    yield ImageData.from_array(image.gray, image.pixel_size_um)
    for axis in (None, (0, 1)):
        low, high = np.percentile(image.pixels[::4, ::4], _STRETCH_PERCENTILES, axis).astype(np.float32)
        pixels = (image.pixels - low) * (255 / np.maximum(high - low, 1))
        yield replace(image, pixels=np.clip(pixels, 0, 255, out=pixels))
