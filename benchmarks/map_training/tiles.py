"""Training tiles: crops of the labeled fields, augmented to simulate other microscopes."""

import zlib
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.map_training.hard_cases import (
    find_background_square,
    generate_hard_field,
    iter_background_fields,
    iter_flat_cell_fields,
)
from benchmarks.map_training.sources import (
    BACKGROUND,
    OUT_OF_DOMAIN_DATASETS,
    generate_synthetic_field,
    get_folds_by_source,
    iter_out_of_domain_fields,
    load_real_field,
)
from cellqc.demo.synthetic.optics import generate_smooth_noise
from cellqc.encoders.base import encode_patches
from cellqc.encoders.view import create_field_view, resize_pixels
from cellqc.io.image_data import ImageData
from cellqc.segmentation.classical.texture_energy import apply_gaussian_blur
from cellqc.segmentation.semantic.edge_refinement import VIEW_PATCH_SIZE
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder

PATCHES_PER_SIDE = 15
TILE_SIDE_PX = PATCHES_PER_SIDE * VIEW_PATCH_SIZE
TILES_PER_FIELD = {"nist": 26, "allen": 30, "ucsd": 27, "drawn": 70}
SYNTHETIC_BATCH_COUNT, FIELDS_PER_BATCH, TILES_PER_SYNTHETIC_FIELD = 20, 45, 2
HARD_BATCH_COUNT = 4
# Synthetic and out-of-domain images are never held out.
NO_FOLD = -1
TILE_DTYPE = np.dtype(
    [
        ("tokens", np.float16, (PATCHES_PER_SIDE, PATCHES_PER_SIDE, 1536)),
        ("grey", np.uint8, (TILE_SIDE_PX, TILE_SIDE_PX)),
        ("labels", np.uint8, (TILE_SIDE_PX, TILE_SIDE_PX)),
        ("unreadable", bool),
    ]
)


def iter_batches():
    """Yield the name, fold, fields and tiles per field of each batch."""
    for source, fold_by_path in get_folds_by_source().items():
        for index, (path, fold) in enumerate(fold_by_path.items()):
            fields = (load_real_field(source, field_path) for field_path in [path])
            yield f"{source}-{index}", fold, fields, TILES_PER_FIELD[source]
            defocused_fields = (
                replace(load_real_field(source, field_path), unreadable=True, defocused=True)
                for field_path in [path]
            )
            yield f"defocused-{source}-{index}", fold, defocused_fields, TILES_PER_FIELD[source] // 14
            if source in ("allen", "ucsd"):
                yield f"bare-{source}-{index}", fold, iter_background_fields(source, path), 10
            elif source == "drawn":
                yield f"flat-{index}", fold, iter_flat_cell_fields(path), 45
    for index in range(HARD_BATCH_COUNT):
        seeds = range(index * FIELDS_PER_BATCH, (index + 1) * FIELDS_PER_BATCH)
        yield f"plain-{index}", NO_FOLD, map(generate_hard_field, seeds), TILES_PER_SYNTHETIC_FIELD
    for dataset_name in OUT_OF_DOMAIN_DATASETS:
        yield f"foreign-{dataset_name}", NO_FOLD, iter_out_of_domain_fields(dataset_name), 1
    for index in range(SYNTHETIC_BATCH_COUNT):
        seeds = range(index * FIELDS_PER_BATCH, (index + 1) * FIELDS_PER_BATCH)
        yield f"synthetic-{index}", NO_FOLD, map(generate_synthetic_field, seeds), TILES_PER_SYNTHETIC_FIELD


def iter_encoded_tiles(cache_directory):
    """Yield the fold and tiles of each batch. They are cached in `cache_directory`, so a rerun skips the
    encoder.
    """
    cache_directory.mkdir(parents=True, exist_ok=True)
    for name, fold, fields, tiles_per_field in iter_batches():
        path = cache_directory / f"{name}.npy"
        if not path.exists():
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            np.save(
                path,
                np.array(
                    [_sample_tile(rng, field) for field in fields for _ in range(tiles_per_field)], TILE_DTYPE
                ),
            )
        yield fold, np.load(path, mmap_mode="r")


def _sample_tile(rng, field):
    # The crop is larger than the tile, since contrast normalization depends on the surrounding field.
    grid_size = int(rng.integers(PATCHES_PER_SIDE, 25))
    pixels, labels = _sample_crop(rng, field, grid_size * VIEW_PATCH_SIZE)
    if field.defocused:
        pixels = apply_gaussian_blur(pixels, rng.uniform(4, 10)) + rng.normal(0, 0.5, pixels.shape).astype(
            np.float32
        )
    view = create_field_view(_augment_pixels(rng, pixels), (grid_size, grid_size), VIEW_PATCH_SIZE)
    top, left = rng.integers(len(labels) - TILE_SIDE_PX + 1, size=2)
    box = np.s_[top : top + TILE_SIDE_PX, left : left + TILE_SIDE_PX]
    return (
        encode_patches(get_pretrained_encoder(), view.to_rgb(box)),
        np.rint(view.gray[box]),
        labels[box],
        field.unreadable,
    )


def _sample_crop(rng, field, side):
    scale = np.exp(rng.uniform(*np.log(field.scale_range)) + rng.normal(0, 0.05, 2))
    extent = np.minimum(np.rint(side / scale).astype(int), field.labels.shape)
    corner = np.clip(rng.uniform(-0.1, 1.1, 2), 0, 1) * (field.labels.shape - extent)
    if rng.random() < 0.08 and (
        background_square := find_background_square(field.labels == BACKGROUND, 60 / scale[0])
    ):
        corner, extent = background_square[0], np.minimum(extent, background_square[1])
    box = tuple(np.s_[int(start) : int(start) + length] for start, length in zip(corner, extent, strict=True))
    size = np.minimum(np.rint(extent * scale).astype(int), side).tolist()
    pixels = resize_pixels(field.pixels[box].astype(np.float32), size)
    labels = cv2.resize(field.labels[box], size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    quarter_turns, flip_step = rng.integers(4), rng.choice([1, -1])
    margins = 0, side - size[0], 0, side - size[1], cv2.BORDER_REFLECT
    return (
        np.rot90(cv2.copyMakeBorder(array, *margins), quarter_turns)[::flip_step].copy()
        for array in (pixels, labels)
    )


def _generate_smudge(rng, shape):
    """Simulate condensation or a fingerprint on the lid: patches of out-of-focus blotches."""
    noise_scale = rng.uniform(9, 30)
    blotches = np.tanh(2 * generate_smooth_noise(rng, shape, noise_scale)) + 0.4 * generate_smooth_noise(
        rng, shape, noise_scale / 2
    )
    patches = np.clip(1.5 * (generate_smooth_noise(rng, shape, 110) - rng.uniform(0, 0.8)), 0, 1)
    return apply_gaussian_blur(patches * (blotches + rng.normal(0, 1)), rng.uniform(1.5, 3)) * rng.uniform(
        0.4, 1.3
    )


def _augment_pixels(rng, pixels):
    """Return an image of `pixels` with random focus, contrast, camera noise and JPEG compression."""
    if pixels.ndim == 3 and rng.random() < 0.6:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    pixels = np.clip(pixels * (rng.uniform(80, 150) / pixels.mean()), 1, None)
    pixels = pixels.mean() * (pixels / pixels.mean()) ** float(np.exp(rng.normal(0, 0.3)))
    if rng.random() < 0.35:
        pixels = apply_gaussian_blur(pixels, rng.uniform(0.5, 1.4))
    if rng.random() < 0.18:
        pixels = (pixels.T + _generate_smudge(rng, pixels.shape[:2]) * min(pixels.std(), 20)).T
    if rng.random() < 0.25:
        pixels += rng.uniform(0.4, 1) * (
            pixels.mean(axis=(0, 1)) - apply_gaussian_blur(pixels, rng.uniform(2, 8))
        )
    if rng.random() < 0.07:
        pixels = 2 * pixels.mean() - pixels
    if rng.random() < 0.35:
        noise = apply_gaussian_blur(rng.standard_normal(pixels.shape[:2], np.float32), rng.uniform(0.2, 0.9))
        pixels = (pixels.T + noise * (rng.uniform(0, 0.3) * pixels.std() / noise.std())).T
    if rng.random() < 0.2:
        low, high = np.percentile(pixels[::2, ::2], [rng.uniform(0, 1), rng.uniform(97, 100)])
        pixels = (pixels - low) * (255 / max(high - low, 1))
    elif rng.random() < 0.3:
        pixels = 128 + (pixels - pixels.mean()) * rng.uniform(0.3, 0.8)
    pixels = np.ascontiguousarray(np.clip(np.rint(pixels), 0, 255), np.uint8)
    if rng.random() < 0.25:
        jpeg_bytes = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])[1]
        pixels = cv2.imdecode(jpeg_bytes, cv2.IMREAD_UNCHANGED)
    return ImageData.from_array(pixels)
