"""Refit the pretrained segmenter and write its weights into the package.

With `--held-out`, it instead fits one segmenter without each fold of the real fields, for
`benchmarks.maps`. Encoded tiles (4 GB) and those weights are stored in `--cache`. Empty it after changing
the fields or the view.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.map_training.descent import fit_perceptron
from benchmarks.map_training.sources import BACKGROUND, CELLS, COLONY, FOLD_COUNT, OTHER
from benchmarks.map_training.tiles import PATCHES_PER_SIDE, iter_encoded_tiles
from cellqc.encoders.dinov2.network import get_cache_directory
from cellqc.segmentation.semantic.edge_refinement import (
    SUBPIXELS_PER_PATCH,
    EdgeFeatureMaps,
    compute_edge_features,
    find_uncertain_indices,
)
from cellqc.segmentation.semantic.perceptron import WEIGHTS_DIRECTORY, Perceptron
from cellqc.segmentation.semantic.pretrained import PatchLogits, PretrainedSegmenter
from cellqc.segmentation.semantic.upsampling import upsample_to_subpixels

CACHE_DIRECTORY = get_cache_directory() / "map-training"
HEAD_STEPS, TOKENS_PER_STEP = 3500, 768
EDGE_STEPS, SUBPIXELS_PER_STEP, EDGE_TILE_COUNT, SUBPIXELS_PER_TILE = 4000, 1024, 1600, 600


def fit_segmenter(batches):
    tiles = [tile for batch in batches for tile in batch]
    head = _fit_head(tiles)
    return PretrainedSegmenter(
        head, _fit_edge_refiner([tile for tile in tiles if not tile["unreadable"]], head)
    )


def _fit_head(tiles):
    tokens = np.concatenate([tile["tokens"].reshape(PATCHES_PER_SIDE**2, -1) for tile in tiles])
    targets, weights = map(np.concatenate, zip(*map(_compute_head_targets, tiles), strict=True))

    def sample_batch(rng):
        indices = rng.integers(len(tokens), size=TOKENS_PER_STEP)
        return tokens[indices].astype(np.float32), targets[indices], weights[indices]

    return fit_perceptron(
        sample_batch, [160, targets.shape[1]], HEAD_STEPS, learning_rate=2e-3, weight_decay=0.3, dropout=0.15
    )


def _compute_head_targets(tile):
    """Return the target and the loss weight of each head output, for each patch of `tile`."""
    labels = (
        tile["labels"][::2, ::2]
        .reshape(PATCHES_PER_SIDE, SUBPIXELS_PER_PATCH, PATCHES_PER_SIDE, SUBPIXELS_PER_PATCH)
        .swapaxes(1, 2)
        .reshape(-1, SUBPIXELS_PER_PATCH**2)
    )
    cell_fractions, known_fractions = _compute_coverage_targets(tile["labels"])
    cell_fractions, known_fractions = (
        array.reshape(PATCHES_PER_SIDE, SUBPIXELS_PER_PATCH, PATCHES_PER_SIDE, SUBPIXELS_PER_PATCH)
        .swapaxes(1, 2)
        .reshape(labels.shape)
        for array in (cell_fractions, known_fractions)
    )
    colony_fractions, other_fractions = (
        (labels & CELLS == class_bit).mean(axis=1) for class_bit in (COLONY, OTHER)
    )
    # Empty background looks the same in and out of focus, so it gets no weight.
    informative_fractions = (
        (labels != BACKGROUND).mean(axis=1) if tile["unreadable"] else np.ones(len(labels))
    )
    if tile["unreadable"]:
        known_fractions, colony_fractions, other_fractions = (
            0 * known_fractions,
            0 * colony_fractions,
            0 * other_fractions,
        )
    targets = [
        cell_fractions,
        colony_fractions / np.maximum(colony_fractions + other_fractions, 1e-6),
        np.full(len(labels), tile["unreadable"]),
    ]
    weights = [
        known_fractions / SUBPIXELS_PER_PATCH**2,
        0.4 * (colony_fractions + other_fractions),
        0.2 * informative_fractions,
    ]
    return (np.column_stack(columns).astype(np.float32) for columns in (targets, weights))


def _compute_coverage_targets(labels):
    """Return the fraction covered by cells, and the fraction with a known label, for each subpixel (2 x 2
    pixels).
    """
    cell_fractions, background_fractions = (
        sum(mask[row::2, column::2] for row in (0, 1) for column in (0, 1)) / np.float32(4)
        for mask in (labels & BACKGROUND == 0, labels == BACKGROUND)
    )
    return cell_fractions / np.maximum(
        cell_fractions + background_fractions, 1e-6
    ), cell_fractions + background_fractions


def _fit_edge_refiner(tiles, head):
    rng, rows = np.random.default_rng(0), []
    for tile_index in rng.permutation(len(tiles))[:EDGE_TILE_COUNT]:
        tile = tiles[tile_index]
        patch_logits = PatchLogits(head(tile["tokens"]))
        # A pixel classifier gives one probability per patch, so the edge refiner is trained on such input
        # too.
        cell_probability = (
            patch_logits.compute_cell_probability()
            if rng.random() < 0.7
            else upsample_to_subpixels(1 - patch_logits.probabilities[..., 0])
        )
        cell_fractions, known_fractions = _compute_coverage_targets(tile["labels"])
        indices = find_uncertain_indices(cell_probability)
        indices = rng.permutation(indices[known_fractions.take(indices) == 1])[
            : min(SUBPIXELS_PER_TILE, len(indices) // 4)
        ]
        features = compute_edge_features(
            EdgeFeatureMaps.from_gray(tile["grey"].astype(np.float32)), cell_probability, indices
        )
        rows.append(np.column_stack([features, cell_fractions.take(indices)]).astype(np.float32))
    table = np.concatenate(rows)

    def sample_batch(rng):
        batch = table[rng.integers(len(table), size=SUBPIXELS_PER_STEP)]
        return batch[:, :-1], batch[:, -1:], 1

    return fit_perceptron(sample_batch, [48, 24, 1], EDGE_STEPS, learning_rate=6e-3, weight_decay=0.01)


def write_weights(segmenter, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for name in ("head", "edges"):
        (directory / f"{name}.safetensors").write_bytes(getattr(segmenter, name).to_bytes())


def load_out_of_fold_segmenter(fold, cache_directory=CACHE_DIRECTORY):
    """Load the segmenter that was fitted without `fold` of the real fields."""
    paths = (cache_directory / f"without-{fold}" / f"{name}.safetensors" for name in ("head", "edges"))
    return PretrainedSegmenter(*(Perceptron.from_bytes(path.read_bytes()) for path in paths))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=CACHE_DIRECTORY)
    parser.add_argument("--held-out", type=int, nargs="*", metavar="FOLD")
    options = parser.parse_args()
    batches = list(iter_encoded_tiles(options.cache))
    if options.held_out is None:
        write_weights(fit_segmenter(tiles for _, tiles in batches), WEIGHTS_DIRECTORY)
        return
    for test_fold in options.held_out or range(FOLD_COUNT):
        segmenter = fit_segmenter(tiles for fold, tiles in batches if fold != test_fold)
        write_weights(segmenter, options.cache / f"without-{test_fold}")


if __name__ == "__main__":
    main()
