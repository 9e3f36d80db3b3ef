"""The review rule on images that were used to fit neither the model nor its thresholds.

The rule was tuned on seeds from 1,000; these start at 0. Each seed holds out a third of a dataset, by
group.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.common import DATA_DIRECTORY, report_result
from cellqc import registry
from cellqc.classification.expected_performance import estimate_performance
from cellqc.classification.training import train_model
from cellqc.estimators.embedding import create_embedder
from cellqc.evaluation.coverage_estimate import estimate_coverage, extrapolate_coverage
from cellqc.evaluation.learning_curves import SimulatedPool, simulate_query_order
from cellqc.evaluation.saved_model import train_simulated_model
from cellqc.metrics.folds import make_grouped_folds
from cellqc.metrics.thresholds import Aims
from cellqc.services.inputs.image_dataset import open_image_dataset

RECIPE, TARGETS, SEEDS = registry.get_recipe("default"), Aims(), range(30)
LABEL_BUDGETS = {
    "virus-kylberg": (100, 150),
    "pap-herlev": (150,),
    "embryo-grades": (80,),
    "ucsd-ipsc-monolayer": (),
}


def split_train_test(dataset, seed):
    return map(dataset.select_rows, make_grouped_folds(dataset.labels, dataset.groups, 3, seed)[seed % 3])


def evaluate_model(model, test_set):
    """Return a row for each image in `test_set`. If `model` is None (too few labels), every image goes to
    review.
    """
    true_classes = np.array(test_set.classes)[test_set.labels]
    if model is None:
        return pd.DataFrame({"truth": true_classes, "graded": False, "correct": False, "expected": 0.0})
    results = model.grade_vectors(test_set.names, test_set.features.values)
    return pd.DataFrame(
        {
            "truth": true_classes,
            "graded": [result.status == "graded" for result in results],
            "correct": [result.grade for result in results] == true_classes,
            "covered": [
                float(true_class in (result.prediction_set or [true_class]))
                if result.cause == "uncertain"
                else np.nan
                for result, true_class in zip(results, true_classes, strict=True)
            ],
            "set_size": [
                len(result.prediction_set or model.classes) if result.cause == "uncertain" else np.nan
                for result in results
            ],
            "expected": 1 - estimate_performance(model).review_fraction,
        }
    )


def evaluate_active_learning(dataset, budgets, seed):
    unlabeled_pool, test_set = split_train_test(dataset, seed)
    embedding = create_embedder(RECIPE, unlabeled_pool.features.blocks, seed).fit_transform(
        unlabeled_pool.features.values
    )
    simulated_pool = SimulatedPool(embedding, unlabeled_pool.labels, unlabeled_pool.groups, seed)
    query_order, validation_indices = simulate_query_order(
        embedding, unlabeled_pool.labels, unlabeled_pool.groups, max(budgets), seed
    )
    for budget in budgets:
        queried_indices = query_order[:budget]
        round_result = simulated_pool.train(queried_indices, validation_indices)
        estimate_arguments = (
            embedding,
            simulated_pool.reveal_labels(queried_indices),
            unlabeled_pool.groups,
            queried_indices,
            validation_indices,
        )
        estimated_coverage = (
            estimate_coverage(
                *estimate_arguments,
                unlabeled_pool.classes,
                TARGETS,
                not round_result.check_result.is_supervised_better,
            )
            or 0.0
        )
        model = train_simulated_model(
            unlabeled_pool, RECIPE, queried_indices, validation_indices, round_result, seed
        )
        yield evaluate_model(model, test_set).assign(
            labels=f"{budget} chosen labels", seed=seed, estimated=estimated_coverage
        )


def evaluate_full_supervision(dataset, seed):
    training_set, test_set = split_train_test(dataset, seed)
    return evaluate_model(train_model(training_set, RECIPE, seed=seed), test_set).assign(
        labels="every label", seed=seed
    )


def report_summary(dataset_name, image_results):
    image_results = image_results.assign(wrong=image_results.graded & ~image_results.correct)
    for condition, rows in image_results.groupby("labels", sort=False):
        seed_means = rows.groupby("seed").mean(numeric_only=True)
        title = f"{dataset_name}, {condition}, {len(seed_means)} seeds"
        report_result(f"{title}: accuracy", rows.correct.mean())
        report_result(
            "  graded: mean, least", f"{seed_means.graded.mean():.3f}, {seed_means.graded.min():.3f}"
        )
        report_result("  seeds that sent everything to review", int(np.sum(seed_means.graded == 0)))
        report_result("  right among graded", rows.correct[rows.graded].mean())
        meets_target = seed_means.wrong <= (1 - TARGETS.accuracy) * seed_means.graded + 1e-9
        report_result("  seeds that met the aim of accuracy", int(meets_target.sum()))
        class_error_rates = rows.groupby(["seed", "truth"]).wrong.mean()
        report_result(
            "  seeds and classes that met the aim for a class",
            (class_error_rates <= TARGETS.class_error).mean(),
        )
        report_result(
            "  most of one class graded wrongly, over all seeds",
            class_error_rates.groupby("truth").mean().max(),
        )
        for column, source in (("expected", "the card's"), ("estimated", "Label's")):
            if (
                column in seed_means
                and (estimate_errors := seed_means[column] - seed_means.graded).notna().any()
            ):
                report_result(
                    f"  {source} share less the real: mean, size",
                    f"{estimate_errors.mean():+.3f}, {estimate_errors.abs().mean():.3f}",
                )
        if "covered" in rows:
            class_coverage = rows.groupby("truth").covered.mean()
            report_result(
                "  in review, class not ruled out: all, worst",
                f"{rows.covered.mean():.3f}, {class_coverage.min():.3f}",
            )
            report_result("  in review, grades left", rows.set_size.mean())
    graded_fractions = (
        image_results.groupby(["labels", "seed"])[["graded", "estimated"]].mean()
        if "estimated" in image_results
        else None
    )
    if graded_fractions is not None and {"100 chosen labels", "150 chosen labels"} <= set(
        image_results.labels
    ):
        forecast = graded_fractions.estimated["100 chosen labels"].map(
            lambda fraction: extrapolate_coverage(fraction, 100, 50)
        )
        estimate_errors = forecast - graded_fractions.graded["150 chosen labels"]
        report_result(
            "  forecast at 100 for 150 less the real: mean, size",
            f"{estimate_errors.mean():+.3f}, {estimate_errors.abs().mean():.3f}",
        )


def measure_unseen_classes(dataset):
    """Train on three random classes, and treat the other twelve as out-of-distribution."""
    graded_fractions = []
    for seed in SEEDS:
        class_ids = np.sort(np.random.default_rng(seed).choice(len(dataset.classes), 3, replace=False))
        in_distribution = dataset.select_rows(np.isin(dataset.labels, class_ids))
        labels, classes = (
            np.searchsorted(class_ids, in_distribution.labels),
            [dataset.classes[class_id] for class_id in class_ids],
        )
        training_set, test_set = split_train_test(
            replace(in_distribution, labels=labels, classes=classes), seed
        )
        model = train_model(training_set, RECIPE, seed=seed)
        out_of_distribution = dataset.select_rows(~np.isin(dataset.labels, class_ids))
        graded_fractions.append(
            [evaluate_model(model, subset).graded.mean() for subset in (test_set, out_of_distribution)]
        )
    known_coverage, other_coverage = np.transpose(graded_fractions)
    report_result(
        "three virus classes: graded of those, mean and least",
        f"{known_coverage.mean():.3f}, {known_coverage.min():.3f}",
    )
    report_result(
        "  graded of the other twelve, mean and most",
        f"{other_coverage.mean():.3f}, {other_coverage.max():.3f}",
    )
    report_result(
        "  seeds with 90% and at most 35%",
        f"{np.sum(known_coverage >= 0.9)} and {np.sum(other_coverage <= 0.35)}",
    )


def run_trials(dataset, budgets, seed):
    return [
        *(evaluate_active_learning(dataset, budgets, seed) if budgets else ()),
        evaluate_full_supervision(dataset, seed),
    ]


if __name__ == "__main__":
    for dataset_name, budgets in LABEL_BUDGETS.items():
        dataset = open_image_dataset(DATA_DIRECTORY / dataset_name).build_dataset(RECIPE)
        report_summary(
            dataset_name, pd.concat(table for seed in SEEDS for table in run_trials(dataset, budgets, seed))
        )
        if dataset_name == "virus-kylberg":
            measure_unseen_classes(dataset)
