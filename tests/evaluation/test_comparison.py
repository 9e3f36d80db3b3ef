from dataclasses import replace

import numpy as np
import pytest

from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.classification.suite import ValidationProtocol, load_suite
from cellqc.core.errors import LimitExceededError
from cellqc.core.progress import ignore_progress
from cellqc.estimators.factory import build_component
from cellqc.evaluation.comparison import trials
from cellqc.evaluation.comparison.aggregation import aggregate_trials
from cellqc.evaluation.comparison.families import (
    ClosedFormFamily,
    EstimatorFamily,
    TrainingData,
    group_into_families,
)
from cellqc.evaluation.comparison.plan import make_split_plan
from cellqc.evaluation.comparison.record import ComparisonPredictions
from cellqc.evaluation.comparison.samples import CommonSamples
from cellqc.evaluation.comparison.trials import Trial, run_trials
from cellqc.features.matrix import FeatureMatrix
from cellqc.registry import Part, Recipe

GRADES = ["good", "semigood", "bad"]
RECIPES = {cell.recipe.name: cell.recipe for cell in load_suite("joutsijoki", GRADES).methods}
FAST_RECIPES = [
    recipe for name, recipe in RECIPES.items() if name.startswith("knn") or name.endswith("linear")
]


def make_dataset(sample_count=36, signal=1.0, seed=0, group_size=1):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(sample_count) % 3
    X = rng.normal(size=(sample_count, 6)) + signal * np.eye(3, 6)[labels]
    rows, groups = (
        [DatasetRow(f"{index}", index) for index in range(sample_count)],
        rng.permutation(sample_count) // group_size,
    )
    return Dataset(rows, FeatureMatrix(X.astype(np.float32), (("table", 6),)), labels, GRADES, groups)


def run_comparison(dataset, recipes, protocol, plan=None):
    plan = plan or make_split_plan(protocol, dataset.labels, dataset.groups, 0)
    trials_by_name = run_trials(
        CommonSamples.from_datasets([dataset], False).build_evaluation_data(dataset),
        recipes,
        plan,
        0,
        "",
        ignore_progress,
    )
    return aggregate_trials(
        dataset, [{"name": recipe.name} for recipe in recipes], trials_by_name, plan, 0, ["bad", "good"]
    ), trials_by_name


def test_build_classifier_suite_has_85_methods_in_published_order():
    counts = [len(load_suite("joutsijoki", list("abcde")[:index]).methods) for index in (2, 3, 5)]
    assert (len(RECIPES), counts) == (85, [36, 85, 85])

    def get_leading_classes(name, count):
        return [GRADES[index] for index in RECIPES[f"ls-svm-{name}-rbf"].learner.settings["order"][:count]]

    assert [get_leading_classes(f"dag{index}", 2) for index in (1, 2, 3)] == [
        ["bad", "good"],
        ["bad", "semigood"],
        ["good", "semigood"],
    ]
    assert [get_leading_classes(f"tree{index}", 1) for index in (4, 5, 6)] == [
        ["bad"],
        ["good"],
        ["semigood"],
    ]


@pytest.mark.parametrize("absent_class", [None, 1])
def test_group_into_families_matches_individual_estimators(absent_class):
    dataset = make_dataset(group_size=2)
    training_rows = np.flatnonzero(dataset.labels[:28] != absent_class)
    training_data = TrainingData(
        dataset.features.values[training_rows],
        dataset.labels[training_rows],
        dataset.groups[training_rows],
        3,
    )
    families = group_into_families(
        {name: build_component("learner", recipe.learner) for name, recipe in RECIPES.items()}
    )
    assert len(families) == 7 + 7 + 8
    for family in (candidate for candidate in families.values() if isinstance(candidate, ClosedFormFamily)):
        for estimator, family_result in zip(
            family.estimators,
            family.fit_and_predict(training_data, dataset.features.values[28:]),
            strict=True,
        ):
            (refit_result,) = EstimatorFamily([estimator]).fit_and_predict(
                training_data, dataset.features.values[28:]
            )
            assert (family_result.settings, family_result.predicted.tolist()) == (
                refit_result.settings,
                refit_result.predicted.tolist(),
            )
            np.testing.assert_allclose(family_result.scores, refit_result.scores, atol=1e-4)


@pytest.mark.parametrize("group_size", [1, 3])
def test_run_trials_closed_form_leave_one_out_matches_refits(monkeypatch, group_size):
    names = [
        "ls-svm-ova-rbf",
        "ls-svm-dag2-rbf",
        "ls-svm-ovo-poly3",
        "ls-svm-tree5-linear",
        "knn-cosine-uniform",
    ]
    unscaled_recipes = [
        replace(recipe, learner=Part(recipe.learner.name, recipe.learner.settings | {"scaling": "none"}))
        for recipe in map(RECIPES.get, names)
    ]
    _, refit_trials = run_comparison(
        make_dataset(20, group_size=group_size), unscaled_recipes, ValidationProtocol("loo")
    )
    monkeypatch.setattr(trials, "MAX_REFIT_GROUPS", 0)
    _, closed_form_trials = run_comparison(
        make_dataset(20, group_size=group_size), unscaled_recipes, ValidationProtocol("loo")
    )
    for name in names:
        assert closed_form_trials[name].split_results[0].seconds is None
        for split_index, expected in refit_trials[name].split_results.items():
            actual = closed_form_trials[name].split_results[split_index]
            assert (actual.settings, actual.predicted.tolist()) == (
                expected.settings,
                expected.predicted.tolist(),
            )


@pytest.mark.parametrize("protocol", [ValidationProtocol("loo"), ValidationProtocol("folds")])
def test_run_trials_does_not_leak_label_into_own_prediction_or_selection(protocol):
    dataset = make_dataset(33)
    plan = make_split_plan(protocol, dataset.labels, dataset.groups, 0)
    before, _ = run_comparison(dataset, FAST_RECIPES, protocol, plan)
    assert before.summary["results"][0]["frozen_scaling"] == (protocol.kind == "loo")
    for row in (0, 17):
        relabeled_dataset = replace(dataset, labels=(dataset.labels + (np.arange(33) == row)) % 3)
        after, _ = run_comparison(relabeled_dataset, FAST_RECIPES, protocol, plan)
        for name, predicted_fractions in before.predictions.predicted_fractions.items():
            assert (
                after.predictions.predicted_fractions[name][row].tolist() == predicted_fractions[row].tolist()
            )
        winners = [
            comparison.summary["pick_the_winner"]["picks"][plan.block_by_sample[row]]
            for comparison in (before, after)
        ]
        assert winners[0] == winners[1]


def test_aggregate_trials_nested_estimate_is_unbiased_on_noise():
    summaries = [
        run_comparison(make_dataset(60, 0, seed), FAST_RECIPES, ValidationProtocol())[0].summary
        for seed in range(8)
    ]
    assert np.mean([max(entry["accuracy"] for entry in summary["results"]) for summary in summaries]) > 0.40
    assert np.mean([entry["pick_the_winner"]["accuracy"] for entry in summaries]) == pytest.approx(
        1 / 3, abs=0.05
    )


def test_run_trials_records_failure_and_finishes_other_recipes(tmp_path):
    failing_recipe = Recipe("broken", "", (), Part("knn"), (Part("bag-of-features"),))
    comparison, _ = run_comparison(
        make_dataset(), [failing_recipe, RECIPES["lda"]], ValidationProtocol("splits", repeats=10)
    )
    failed, finished = comparison.summary["results"]
    assert (failed["accuracy"], "128 values" in failed["failure"]) == (None, True)
    assert np.sum(finished["confusion"], axis=1) == pytest.approx([12] * 3, abs=0.02)
    comparison.predictions.save(tmp_path / "kept")
    assert (
        ComparisonPredictions.load(tmp_path / "kept").compute_correctness("lda").mean()
        == finished["accuracy"]
    )


def test_aggregate_trials_reproduces_published_rates():
    y_true = np.repeat([0, 1, 2], [74, 58, 41])
    y_pred = np.repeat([0, 1, 1, 0, 2, 0], [55, 19, 29, 29, 24, 17])
    dataset = replace(make_dataset(173), labels=y_true)
    plan = replace(make_split_plan(ValidationProtocol(), y_true, dataset.groups, 0), block_pair_splits={})
    split_results = {
        index: trials.SplitResult(np.eye(3)[y_pred[test]], y_pred[test])
        for index, (_, test) in enumerate(plan.outer_splits)
    }
    summary = aggregate_trials(
        dataset, [{"name": "x"}], {"x": Trial(split_results)}, plan, 0, ["bad", "good"]
    ).summary
    (result,) = summary["results"]
    rates = [result["accuracy"], *result["tpr"].values(), summary["baseline"]]
    assert [round(100 * rate, 1) for rate in rates] == [62.4, 74.3, 50.0, 58.5, 42.8]
    assert (result["tp"]["bad"], result["feared_rate"]) == (24, pytest.approx(17 / 41))


@pytest.mark.parametrize(
    "protocol",
    [ValidationProtocol("loo"), ValidationProtocol(repeats=3), ValidationProtocol("splits", repeats=4)],
)
def test_make_split_plan_keeps_groups_whole(protocol):
    dataset = make_dataset(60, group_size=4)
    plan = make_split_plan(protocol, dataset.labels, dataset.groups, 0)
    for train, test in [*plan.outer_splits, *plan.block_pair_splits.values()]:
        assert not set(dataset.groups[train]) & set(dataset.groups[test])
    assert len({tuple(splits[0][1]) for splits in plan.repeats}) == len(plan.repeats)


def test_make_split_plan_rejects_large_leave_one_out():
    with pytest.raises(LimitExceededError, match="Use repeated folds"):
        make_split_plan(ValidationProtocol("loo"), np.arange(700) % 2, np.arange(700), 0)


def test_common_samples_pools_regions_into_shared_fields():
    field_dataset = make_dataset(30, signal=9)
    region_dataset = field_dataset.select_rows(np.repeat(np.arange(1, 30), 2))
    region_dataset = replace(
        region_dataset,
        rows=[replace(row, object_number=1 + index % 2) for index, row in enumerate(region_dataset.rows)],
    )
    samples = CommonSamples.from_datasets([field_dataset, region_dataset], by_field=True)
    common_dataset, plan = (
        samples.dataset,
        make_split_plan(ValidationProtocol(), samples.dataset.labels, samples.dataset.groups, 0),
    )
    assert (common_dataset.names, len(common_dataset.notes)) == (field_dataset.names[1:], 1)
    trials_by_name = run_trials(
        samples.build_evaluation_data(region_dataset), [RECIPES["lda"]], plan, 0, "", ignore_progress
    )
    assert (
        aggregate_trials(common_dataset, [{"name": "lda"}], trials_by_name, plan, 0, None).summary["results"][
            0
        ]["accuracy"]
        == 1
    )


def test_shared_members_family_caches_members_and_matches_refit():
    from cellqc.estimators.fusion.sum_rule import SumRuleClassifier
    from cellqc.evaluation.comparison.families import EstimatorFamily, TrainingData, group_into_families

    rng, labels, member_cache = np.random.default_rng(0), np.arange(45) % 3, {}
    X = (rng.random((45, 12)) + 0.3 * np.eye(12)[labels]).astype(np.float32)
    blocks = (("a/1", 4), ("a/2", 4), ("b", 4))
    for block_count in (2, 3):
        ensemble, X_blocks = SumRuleClassifier(blocks[:block_count]), X[:, : 4 * block_count]
        training_data = TrainingData(X_blocks[:30], labels[:30], np.arange(30) // 2, 3)
        (family_result,) = group_into_families({"rule": ensemble}, member_cache)[("rule",)].fit_and_predict(
            training_data, X_blocks[30:]
        )
        (refit_result,) = EstimatorFamily([ensemble]).fit_and_predict(training_data, X_blocks[30:])
        np.testing.assert_allclose(family_result.scores, refit_result.scores, atol=1e-4)
        assert len(member_cache) == block_count
