"""Accuracy from few labels, and the label check. The strategy was tuned on seeds from 100; these start at
0.
"""

from dataclasses import replace

import numpy as np

from benchmarks.common import DATA_DIRECTORY, report_result
from cellqc import api, registry
from cellqc.estimators.embedding import create_embedder
from cellqc.evaluation.learning_curves import compute_learning_curves, simulate_query_order
from cellqc.services.inputs.image_dataset import get_feature_cache, open_image_dataset
from cellqc.services.labeling.label_check import check_dataset_labels

RECIPE = registry.get_recipe("default")
STRATEGIES = "default", "random-supervised"


def report_virus_curves(dataset):
    curves = compute_learning_curves(
        dataset, RECIPE, [45, 75, 135, 150, 300, 450], 10, strategies=STRATEGIES
    )["curves"]
    for budget, accuracy in curves["default"].items():
        target = {"45": "target 0.80", "150": "target 0.88"}.get(budget, "")
        report_result(
            f"virus, {budget} labels: default (random {curves[STRATEGIES[1]][budget]:.3f})", accuracy, target
        )


def report_gain_over_random(name, dataset, budgets, repeats):
    curves = compute_learning_curves(dataset, RECIPE, budgets, repeats, strategies=STRATEGIES)["curves"]
    for budget, accuracy in curves["default"].items():
        gain = 100 * (accuracy - curves[STRATEGIES[1]][budget])
        report_result(
            f"{name}, {budget} labels: default {accuracy:.3f}, points above random", gain, "target -1"
        )


def measure_rare_class_discovery(dataset):
    """Subsample each class in turn to 10 images in 1,000, and count the labels until it is first queried."""
    labels_until_discovery = []
    for rare_class_id in range(len(dataset.classes)):
        order = np.random.default_rng(rare_class_id).permutation(len(dataset.labels))
        is_rare = dataset.labels[order] == rare_class_id
        unlabeled_pool = dataset.select_rows(np.sort(np.r_[order[is_rare][:10], order[~is_rare][:990]]))
        embedding = create_embedder(RECIPE, unlabeled_pool.features.blocks).fit_transform(
            unlabeled_pool.features.values
        )
        queried_indices, _ = simulate_query_order(
            embedding, unlabeled_pool.labels, unlabeled_pool.groups, 100, rare_class_id
        )
        labels_until_discovery.append(
            np.argmax(np.r_[unlabeled_pool.labels[queried_indices] == rare_class_id, True]) + 1
        )
    report_result(
        "a 1% class: median labels until it is seen", int(np.median(labels_until_discovery)), "random: 67"
    )
    report_result(
        "a 1% class: share found within 60 labels",
        float(np.mean(np.array(labels_until_discovery) <= 60)),
        "random: 0.46",
    )


def measure_label_check(dataset):
    embryo_result = api.audit(DATA_DIRECTORY / "embryo-grades")
    report_result("embryo-grades: conflicting duplicates", len(embryo_result["conflicts"]), "target 6")
    recalls, sample_count, class_count = [], len(dataset.labels), len(dataset.classes)
    for seed in range(3):
        rng, labels = np.random.default_rng(seed), dataset.labels.copy()
        flipped_indices = rng.permutation(sample_count)[: sample_count // 20]
        labels[flipped_indices] = (
            labels[flipped_indices] + rng.integers(1, class_count, len(flipped_indices))
        ) % class_count
        check_result = check_dataset_labels(
            replace(dataset, labels=labels), RECIPE, get_feature_cache(), row_keys=range(sample_count)
        )
        recalls.append(
            np.isin(
                flipped_indices,
                [suspect["file"] for suspect in check_result["suspects"][: round(0.07 * sample_count)]],
            ).mean()
        )
    report_result("virus, 5% flipped: share of flips in the top 7%", float(np.mean(recalls)), "target 0.80")
    report_result("virus: near-duplicate pairs", len(check_result["near_duplicates"]))
    return check_result["duplicates"]


def report_deduplicated_curves(dataset, duplicate_groups):
    """Report curves without near-duplicates. A particle often appears twice, which inflates accuracy."""
    deduplicated = dataset.select_rows(
        ~np.isin(np.arange(len(dataset.labels)), [index for group in duplicate_groups for index in group[1:]])
    )
    curves = compute_learning_curves(deduplicated, RECIPE, [45, 150], 10, strategies=STRATEGIES)["curves"]
    for budget, accuracy in curves["default"].items():
        report_result(
            f"virus, {len(deduplicated.labels)} distinct, {budget} labels: default (random {curves[STRATEGIES[1]][budget]:.3f})",
            accuracy,
        )


if __name__ == "__main__":
    virus_dataset, herlev_dataset, embryo_dataset = (
        open_image_dataset(DATA_DIRECTORY / name).build_dataset(RECIPE)
        for name in ("virus-kylberg", "pap-herlev", "embryo-grades")
    )
    report_virus_curves(virus_dataset)
    report_gain_over_random("pap-herlev", herlev_dataset, [20, 45, 75, 150, 300], 15)
    report_gain_over_random("embryo-grades", embryo_dataset, [20, 45, 75, 90], 120)
    measure_rare_class_discovery(virus_dataset)
    report_deduplicated_curves(virus_dataset, measure_label_check(virus_dataset))
