"""Member scores, cost estimates, recipe composition, and the suites of Nanni 2016."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from cellqc import registry
from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.classification.suite import load_suite
from cellqc.core.errors import InvalidParameterError
from cellqc.demo.synthetic.rpe import generate_rpe_field
from cellqc.estimators.fusion.sum_rule import SumRuleClassifier
from cellqc.evaluation.cost import estimate_recipe_cost
from cellqc.evaluation.members import score_members
from cellqc.features.matrix import FeatureMatrix
from cellqc.features.texture.derived import PREPROCESSINGS
from cellqc.features.texture.splits import REGION_METHODS
from cellqc.io.image_data import ImageData
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.metrics.folds import make_grouped_folds
from cellqc.papers.nanni.recipe_builder import RecipeComposition
from cellqc.registry import Part, Recipe
from cellqc.reports.ensemble_members import build_member_rows, describe_fusion_gain
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.ui.train import composer

RECIPE = Recipe("trial", "", (), Part("sum-rule"))


def make_dataset(blocks):
    labels = np.arange(120) % 3
    signal = np.hstack([np.eye(3)[labels], np.eye(3)[labels], np.zeros((120, 3))])
    X = (5 + 1.5 * signal + np.random.default_rng(0).normal(size=signal.shape)).astype(np.float32)
    return Dataset(
        [DatasetRow(str(index)) for index in range(120)],
        FeatureMatrix(X, blocks),
        labels,
        ["a", "b", "c"],
        np.arange(120) // 2,
    )


def test_score_members_matches_direct_cross_validation():
    dataset = make_dataset((("good/1", 3), ("good/2", 3), ("noise", 3)))

    def compute_expected_auc(columns, blocks=None):
        X, probabilities = dataset.features.values[:, columns], np.empty((120, 3))
        for train, test in make_grouped_folds(dataset.labels, dataset.groups):
            probabilities[test] = (
                SumRuleClassifier(blocks)
                .fit(X[train], dataset.labels[train], dataset.groups[train])
                .predict_proba(X[test])
            )
        return pytest.approx(roc_auc_score(dataset.labels, probabilities, multi_class="ovr"), abs=1e-3)

    scores = score_members(dataset, RECIPE)
    assert scores.fused.auc == compute_expected_auc(slice(9), dataset.features.blocks)
    assert [member.auc for member in scores.members] == [
        compute_expected_auc(slice(start, start + 3)) for start in (0, 3, 6)
    ]
    good, noise = scores.ensembles
    assert (good.name, good.members, good.auc) == (
        "good",
        2,
        compute_expected_auc(slice(6), dataset.features.blocks[:2]),
    )
    assert good.auc_added == scores.fused.auc - noise.auc > 0.2
    assert "Fusion adds" in describe_fusion_gain(scores)
    assert len(build_member_rows(scores)) == 1 + 2 + 3


def test_score_members_rejects_single_member():
    with pytest.raises(InvalidParameterError, match="only one member"):
        score_members(make_dataset((("all", 9),)), RECIPE)


def test_estimate_recipe_cost_counts_regions_and_members():
    recipe = Recipe(
        "trial",
        "",
        (Part("ltp", {"images": "wa"}), Part("colors")),
        Part("sum-rule"),
        regions=Part("subwindows"),
    )
    cost = estimate_recipe_cost(
        recipe,
        ImageData.from_array(generate_rpe_field("cobblestone", 0, (520, 600))),
        field_count=10,
        class_count=2,
    )
    assert (cost.regions_per_field, cost.member_count, cost.feature_count) == (4, 5, 4 * 604 + 42)
    assert cost.megabytes == pytest.approx(40 * cost.feature_count * 4 / 1e6)
    assert cost.extraction_seconds == 10 * cost.seconds_per_field > 0 < cost.fitting_seconds


def make_subset_strategy(options):
    return st.lists(st.sampled_from(list(options)), unique=True, max_size=3).map(tuple)


@given(
    make_subset_strategy(["lbp", "hog", "colors"]).filter(bool),
    make_subset_strategy(composer.IMAGE_TRANSFORM_TITLES),
    make_subset_strategy(composer.MASK_TITLES),
)
def test_recipe_composition_round_trips(descriptors, preprocessings, region_methods):
    recipe = RecipeComposition(descriptors, preprocessings, region_methods, "sffs").to_recipe()
    assert RecipeComposition.from_recipe(recipe).to_recipe() == recipe


def test_composer_offers_every_preprocessing_and_region_method():
    assert composer.IMAGE_TRANSFORM_TITLES.keys() == PREPROCESSINGS.keys()
    assert composer.MASK_TITLES.keys() | {"all+o"} == REGION_METHODS.keys()


def test_build_main_suite_has_published_rows_and_color_baseline():
    recipes = {method.recipe.title: method.recipe for method in load_suite("nanni", []).methods}
    assert len({recipe.name for recipe in recipes.values()}) == 25 + 1
    assert recipes["All+O(RICLBP)"].descriptors == (Part("riclbp", {"masks": "all+o"}),)
    assert recipes["F"].descriptors == registry.get_recipe("nanni-f").descriptors
    assert {"COLORS", "Full_Bsif", "Comb(LPQ)", "RPE ensemble"} < recipes.keys()
    for method in load_suite("nanni-descriptors", []).methods:
        assert registry.get_entry("descriptor", method.recipe.descriptors[0].name)


def test_image_dataset_groups_subwindows_by_field(tmp_path, workspace_path):
    for seed, stage in enumerate(["epithelioid", "cobblestone"] * 2):
        (tmp_path / "rpe" / stage).mkdir(parents=True, exist_ok=True)
        save_synthetic_image(
            tmp_path / "rpe" / stage / f"{seed}.png", generate_rpe_field(stage, seed, (512, 512))
        )
    dataset = open_image_dataset(tmp_path / "rpe", grouping_rule="none").build_dataset(
        registry.get_recipe("texture-subwindows")
    )
    assert len(dataset.rows) == 16
    assert (
        len({(row.name, group) for row, group in zip(dataset.rows, dataset.groups, strict=True)})
        == len(set(dataset.groups))
        == 4
    )
