"""Protein localisation on BBBC013, UNN's training time, and Sigdel's features on MARCO drops.

Name recipes to score only those: python -m benchmarks.assays localisation piro
"""

import sys
import time
from dataclasses import replace

import numpy as np

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from cellqc import registry
from cellqc.classification.cross_validation import predict_out_of_fold
from cellqc.io.region import Region
from cellqc.io.source import LoadSettings
from cellqc.papers.piro.unn import UniversalNeighbours
from cellqc.papers.sigdel.features import compute_sigdel_features, render_binary_images
from cellqc.registry import Part
from cellqc.services.inputs.image_dataset import open_image_dataset
from tests.image_loading import load_first_field


def measure_localization(recipe_name):
    """Cross-validate `recipe_name` on cells. Each well is one field, whose label applies to all its cells."""
    recipe = replace(registry.get_recipe(recipe_name), regions=Part("cells"))
    image_dataset = open_image_dataset(
        DATA_DIRECTORY / "bbbc013-gfp-controls",
        load_settings=LoadSettings(nucleus="Channel2", protein="Channel1"),
    )
    dataset = image_dataset.build_dataset(recipe)
    out_of_fold = predict_out_of_fold(dataset, recipe)
    wells, is_correct = (
        np.array([row.index for row in dataset.rows]),
        out_of_fold.predicted == out_of_fold.y_true,
    )
    assert all(len(set(out_of_fold.folds[wells == well])) == 1 for well in set(wells)), (
        "a well spans several folds"
    )
    correct_fractions = np.array([is_correct[wells == well].mean() for well in set(wells)])
    targets = ("all", "0.9") if recipe_name == "default" else ("", "")
    report_result(
        f"{recipe_name}: wells right by their cells' vote",
        f"{np.sum(correct_fractions > 0.5)} of {len(correct_fractions)}",
        targets[0],
    )
    report_result(
        f"{recipe_name}: share of {len(wells):,} cells that agree with their well",
        float(is_correct.mean()),
        targets[1],
    )
    report_result(f"{recipe_name}: that share in the worst well", float(correct_fractions.min()))


def time_unn_training(cell_count=10_000):
    """Time UNN's training on `cell_count` synthetic histograms of three overlapping classes."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=cell_count)
    counts = rng.gamma(rng.uniform(1, 1.5, (3, 1, 32))[labels], size=(cell_count, 2, 32))
    X = (counts / counts.sum(axis=2, keepdims=True)).reshape(cell_count, 64)
    classifier = UniversalNeighbours(standardise=False).fit(X[:50], labels[:50])
    seconds = measure_min_time(lambda: classifier.fit(X, labels), 2, time.process_time)
    report_result(f"UNN: seconds to train on {cell_count:,} cells", seconds, "under 5")


def measure_drop_features():
    regions = [
        Region(load_first_field(path)) for path in sorted((DATA_DIRECTORY / "marco-tiny").glob("*/*.jpeg"))
    ]
    valid_count = sum(
        np.isfinite(compute_sigdel_features(region)).sum() == 45 and len(render_binary_images(region)) == 3
        for region in regions
    )
    report_result(
        "sigdel: drops with 45 finite features and 3 binary images", f"{valid_count} of {len(regions)}", "all"
    )
    seconds = measure_min_time(
        lambda: [compute_sigdel_features(region) for region in regions], 3, time.process_time
    )
    report_result("sigdel: milliseconds a drop, once decoded", 1000 * seconds / len(regions))


if __name__ == "__main__":
    time_unn_training()
    measure_drop_features()
    for recipe_name in sys.argv[1:] or ["default", "localisation", "piro"]:
        measure_localization(recipe_name)
