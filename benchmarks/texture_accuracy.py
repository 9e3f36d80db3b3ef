"""Texture recipes against Nanni et al. 2016, on random folds: ten for the virus set, five for Herlev.

Name the sections to run: `descriptors`, `causes`, `nanni-f`, `texture`. With none, all run. No cache is reused.
"""

import resource
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import DATA_DIRECTORY, report_result
from cellqc import registry
from cellqc.classification.cross_validation import predict_out_of_fold
from cellqc.core.cache import DiskCache
from cellqc.registry import Part, Recipe
from cellqc.services.inputs.image_dataset import open_image_dataset

VIRUS, HERLEV = "virus-kylberg", "pap-herlev"
FOLD_COUNTS = {VIRUS: 10, HERLEV: 5}
# AUC on (virus, Herlev).
PUBLISHED_AUC = {
    "lbp": (92.0, 90.0),
    "ltp": (93.5, 91.4),
    "lpq": (94.9, 90.2),
    "clbp": (94.8, 92.5),
    "riclbp": (97.6, 91.8),
    "wld": (86.3, 80.2),
    "full-bsif": (97.0, 91.4),
    "colors": (None, None),
    "nanni-f": (98.1, 93.6),
}
# Ablations that test why a score is below the published one.
ABLATIONS = [
    (VIRUS, Part("lpq", {"radii": [1, 2]}), "ls-svm"),
    (VIRUS, Part("wld", {"excitations": 12}), "ls-svm"),
    (HERLEV, Part("lbp"), "svm"),
]


def binarize_labels(dataset):
    is_abnormal = np.array([not class_name.startswith("normal") for class_name in dataset.classes], int)
    return replace(dataset, labels=is_abnormal[dataset.labels], classes=["normal", "abnormal"])


def report_cross_validation(title, dataset, recipe, fold_count, published_auc=None):
    scores = predict_out_of_fold(dataset, recipe, fold_count).compute_scores()
    report_result(
        f"{title}: accuracy (AUC), %",
        f"{100 * scores.accuracy:.1f} ({100 * scores.auc:.1f})",
        f"paper's AUC {published_auc}" if published_auc else "",
    )


def evaluate_recipe(recipe, cache, groups="none"):
    for dataset_name, published_auc in zip(
        FOLD_COUNTS, PUBLISHED_AUC.get(recipe.name, (None, None)), strict=True
    ):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        dataset = replace(
            open_image_dataset(DATA_DIRECTORY / dataset_name, grouping_rule=groups), cache=cache
        ).build_dataset(recipe)
        report_cross_validation(
            f"{recipe.name}, {dataset_name}, groups {groups}",
            dataset,
            recipe,
            FOLD_COUNTS[dataset_name],
            published_auc,
        )
        if (recipe.name, dataset_name) == ("nanni-f", VIRUS):
            report_result("  from files, minutes", (time.perf_counter() - wall_start) / 60, "10 on two cores")
            report_result("  processor minutes", (time.process_time() - cpu_start) / 60)
            report_result(
                "  peak memory, GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, "4"
            )
        if dataset_name == HERLEV and published_auc:
            report_cross_validation(
                "  as normal against abnormal", binarize_labels(dataset), recipe, FOLD_COUNTS[dataset_name]
            )


def main(section_names):
    with TemporaryDirectory() as directory:
        cache = DiskCache(Path(directory))
        if "nanni-f" in section_names:
            evaluate_recipe(registry.get_recipe("nanni-f"), cache)
        if "descriptors" in section_names:
            for name in [name for name in PUBLISHED_AUC if name != "nanni-f"]:
                evaluate_recipe(Recipe(name, name, (Part(name),), Part("sum-rule")), cache)
        if "causes" in section_names:
            for name, descriptor, member in ABLATIONS:
                recipe = Recipe("cause", "", (descriptor,), Part("sum-rule", {"member": member}))
                dataset = replace(
                    open_image_dataset(DATA_DIRECTORY / name, grouping_rule="none"), cache=cache
                ).build_dataset(recipe)
                report_cross_validation(
                    f"{descriptor.name} {descriptor.settings or member}, {name}",
                    dataset,
                    recipe,
                    FOLD_COUNTS[name],
                )
        if "texture" in section_names:
            for groups in ("none", "auto"):
                evaluate_recipe(registry.get_recipe("texture"), cache, groups)


if __name__ == "__main__":
    main(sys.argv[1:] or ["descriptors", "causes", "nanni-f", "texture"])
