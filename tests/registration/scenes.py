"""Synthetic scenes, and fields cropped from them at known offsets."""

import cv2
import numpy as np

from cellqc.io.image_data import ImageData
from cellqc.registration.context import AcquisitionContext
from cellqc.registration.features import compute_texture, extract_features
from cellqc.registration.layouts import build_layouts
from cellqc.registration.links import find_links
from cellqc.registration.types import Field

HEIGHT, WIDTH = 192, 256


def make_scene(seed, shape=(600, 800)):
    noise = np.random.default_rng(seed).standard_normal((2, *shape), np.float32)
    return 110 + 70 * cv2.GaussianBlur(noise[0], (0, 0), 1.5) + 100 * cv2.GaussianBlur(noise[1], (0, 0), 4)


def crop_field(scene, x, y, seed=0):
    """A photograph with its own sensor noise."""
    noise = np.random.default_rng([x, y, seed]).normal(0, 1.5, (HEIGHT, WIDTH))
    return np.clip(scene[y : y + HEIGHT, x : x + WIDTH] + noise, 0, 255).round().astype(np.uint8)


def extract_fields(arrays, contexts=None, pixel_sizes=None):
    """Returns the fields and their textures."""
    images = list(map(ImageData.from_array, arrays, pixel_sizes or [None] * len(arrays)))
    textures = [compute_texture(image) for image in images]
    features = map(extract_features, images, textures)
    return list(map(Field, features, contexts or [AcquisitionContext()] * len(arrays))), textures


def stitch_arrays(arrays, contexts=None, pixel_sizes=None):
    fields, textures = extract_fields(arrays, contexts, pixel_sizes)
    return build_layouts(fields, find_links(fields, textures.__getitem__))


def list_mosaics(layouts):
    """The offset of each member, for the layouts that have several."""
    return [dict(zip(x.members, x.offsets, strict=True)) for x in layouts if len(x.members) > 1]
