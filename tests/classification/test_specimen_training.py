"""Training and grading by specimen, on synthetic vectors and cell maps, so that no encoder is needed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cellqc import registry
from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.classification.expected_performance import estimate_performance
from cellqc.classification.specimen_dataset import build_specimen_dataset, group_by_mosaic
from cellqc.classification.specimen_grading import grade_specimen
from cellqc.classification.specimen_training import add_specimen_model
from cellqc.classification.training import train_model
from cellqc.core.errors import IncompatibleModelError
from cellqc.evaluation.evaluate import evaluate_recipe
from cellqc.extraction.cached_image import ImageProperties
from cellqc.extraction.extractor import ExtractedFeatures
from cellqc.features import colony_morphology
from cellqc.features.image_quality import measure_image_quality
from cellqc.features.matrix import FeatureMatrix
from cellqc.features.specimen import BACKGROUND, COMPACT, LOOSE, measure_fields_separately, measure_specimen
from cellqc.io.image_data import ImageData
from cellqc.io.source import ImageSource
from cellqc.registration.mosaic import MosaicLayout
from cellqc.reports.card import describe_model_card
from cellqc.storage.model_file import load_model, save_model

RECIPE, BLOCKS, FIELD_SHAPE = registry.get_recipe("default"), (("steady-encoder", 8),), (60, 80)
QUALITY = measure_image_quality(
    ImageData.from_array(np.random.default_rng(0).integers(0, 200, (64, 64), np.uint8))
)


def make_colonies(field_counts=(3, 3), loose_field_count=1, noise=1.0, colony_count=24):
    """Rows of fields across a colony. A bad colony has loose cells in its first `loose_field_count` fields."""
    rng, labels, layouts, cell_maps = np.random.default_rng(0), [], [], []
    for colony in range(colony_count):
        label = colony % 2
        offsets = [(70 * index, 0) for index in range(field_counts[label])]
        mosaic = np.full((60, offsets[-1][0] + 80), BACKGROUND, np.uint8)
        mosaic[12:48] = COMPACT
        if label:
            mosaic[12:48, : 70 * loose_field_count] = LOOSE
        members = tuple(range(len(labels), len(labels) + len(offsets)))
        layouts.append(MosaicLayout(members, tuple(offsets), (FIELD_SHAPE,) * len(offsets)))
        cell_maps += [mosaic[:, x : x + 80] for x, _ in offsets]
        labels += [label] * len(offsets)
    rows = [
        DatasetRow(
            f"{index}.png",
            index,
            properties=ImageProperties(str(index), FIELD_SHAPE, None, False, QUALITY.metrics, QUALITY),
        )
        for index in range(len(labels))
    ]
    features = FeatureMatrix(rng.normal(0, noise, (len(rows), 8)).astype(np.float32), BLOCKS)
    dataset = Dataset(rows, features, np.array(labels), ["good", "bad"], np.arange(len(rows)))
    return group_by_mosaic(dataset, layouts), layouts, dict(enumerate(cell_maps))


def train_specimen_model(dataset, layouts, cell_maps):
    specimens = build_specimen_dataset(dataset, layouts, cell_maps)
    return add_specimen_model(train_model(dataset, RECIPE), dataset, specimens)


def build_field_features(dataset):
    return {
        index: ExtractedFeatures(
            ImageSource(row.name, Path()), row.properties, features=dataset.features.select_rows([index])
        )
        for index, row in enumerate(dataset.rows)
    }


@pytest.fixture(scope="module")
def colonies():
    return make_colonies()


@pytest.fixture(scope="module")
def model(colonies):
    return train_specimen_model(*colonies)


def test_group_by_mosaic_puts_each_mosaic_in_one_group(colonies):
    assert colonies[0].groups.tolist() == np.repeat(np.arange(24), 3).tolist()


def test_evaluate_by_specimen_sees_a_defect_in_one_field(colonies):
    dataset = colonies[0]
    scores = evaluate_recipe(dataset, RECIPE, specimen_dataset=build_specimen_dataset(*colonies))
    assert (scores["accuracy"], scores["specimen_accuracy"]) == (1, 1)
    assert (scores["samples"], scores["specimens"]) == (72, 24)
    assert evaluate_recipe(dataset, RECIPE)["specimen_accuracy"] < 0.7


def test_evaluate_by_specimen_is_at_chance_without_a_signal():
    colonies = make_colonies(loose_field_count=0, colony_count=40)
    assert (
        evaluate_recipe(colonies[0], RECIPE, specimen_dataset=build_specimen_dataset(*colonies))["accuracy"]
        < 0.7
    )


def test_build_specimen_dataset_splits_a_mosaic_with_two_labels(colonies):
    dataset, layouts, cell_maps = colonies
    labels = dataset.labels.copy()
    labels[0] = 1
    samples = build_specimen_dataset(replace(dataset, labels=labels), layouts, cell_maps).specimens
    assert samples.field_counts.tolist() == [1, 1, 1] + [3] * 23
    assert samples.labels[:3].tolist() == [1, 0, 0]


def test_build_specimen_dataset_returns_none_for_labels_of_fields_or_for_monolayers(colonies):
    dataset, layouts, cell_maps = colonies
    assert build_specimen_dataset(replace(dataset, labels=np.arange(72) % 2), layouts, cell_maps) is None
    monolayers = dict.fromkeys(cell_maps, np.full(FIELD_SHAPE, COMPACT, np.uint8))
    assert build_specimen_dataset(dataset, layouts, monolayers) is None


def test_add_specimen_model_scores_only_unprompted_labels(colonies):
    dataset, layouts, cell_maps = colonies
    rows = [replace(row, origin="accepted") if row.index < 7 else row for row in dataset.rows]
    labels = np.where(np.arange(72) >= 68, -1, dataset.labels)
    card = train_specimen_model(replace(dataset, rows=rows, labels=labels), layouts, cell_maps).card
    assert card.specimens.class_counts == {"good": 12, "bad": 11}
    assert (np.sum(card.specimens.scores.confusion), np.sum(card.scores.confusion)) == (21, 61)


def test_add_specimen_model_reports_field_count_only_if_single_fields_fail():
    # With its ends in view, a longer colony has a higher elongation, which no single field shows.
    dataset, layouts, cell_maps = make_colonies(field_counts=(3, 5), loose_field_count=0)
    for layout in layouts:
        for member, columns in [(layout.members[0], np.s_[:8]), (layout.members[-1], np.s_[-8:])]:
            cell_maps[member] = cell_maps[member].copy()
            cell_maps[member][:, columns] = BACKGROUND
    confounded = train_specimen_model(dataset, layouts, cell_maps)
    assert [confounder.kind for confounder in confounded.card.image_confounders] == [
        "field_count",
        "photographed_area",
    ]
    assert estimate_performance(confounded).review_fraction == 1
    assert "the number of fields" in describe_model_card(confounded)[1]

    unconfounded = train_specimen_model(*make_colonies(field_counts=(3, 5), loose_field_count=5))
    assert (unconfounded.card.specimens.confounder_accuracy, unconfounded.card.image_confounders) == (1, [])


def test_grade_specimen_gives_every_field_the_grade_of_the_colony(colonies, model):
    dataset, layouts, cell_maps = colonies
    results = grade_specimen(model, measure_specimen(layouts[1], cell_maps), build_field_features(dataset))
    assert [result.file for result in results.values()] == ["3.png", "4.png", "5.png"]
    assert all(replace(result, file="3.png") == results[3] for result in results.values())
    assert (results[3].status, results[3].grade) == ("graded", "bad")
    assert "a region of loose cells" in results[3].reason


def test_grade_specimen_reviews_a_lone_field_of_a_cut_colony(colonies, model):
    dataset, layouts, cell_maps = colonies
    for specimen in measure_fields_separately(layouts[1], cell_maps):
        (result,) = grade_specimen(model, specimen, build_field_features(dataset)).values()
        assert result.status == "review"


def test_grade_specimen_reviews_the_whole_colony_for_a_saturated_field(colonies, model):
    dataset, layouts, cell_maps = colonies
    fields = build_field_features(dataset)
    saturated = replace(QUALITY, metrics=replace(QUALITY.metrics, saturated_fraction=0.9))
    fields[4] = replace(fields[4], properties=replace(fields[4].properties, quality=saturated))
    results = grade_specimen(model, measure_specimen(layouts[1], cell_maps), fields)
    assert {result.cause for result in results.values()} == {"saturated"}


def test_card_sentences_count_specimens(model):
    card = " ".join(describe_model_card(model))
    assert "72 images, which form 24 specimens (12 good, 12 bad)" in card
    assert "of specimens to go to review" in card


def test_load_model_restores_the_specimen_classifiers(colonies, model, tmp_path, monkeypatch):
    dataset, layouts, cell_maps = colonies
    save_model(model, tmp_path / "model")
    loaded, fields = load_model(tmp_path / "model"), build_field_features(dataset)
    for specimen in [
        measure_specimen(layouts[1], cell_maps),
        *measure_fields_separately(layouts[0], cell_maps),
    ]:
        assert grade_specimen(loaded, specimen, fields) == grade_specimen(model, specimen, fields)
    assert describe_model_card(loaded) == describe_model_card(model)
    monkeypatch.setattr(colony_morphology, "VERSION", colony_morphology.VERSION + 1)
    with pytest.raises(IncompatibleModelError, match="measured colonies differently"):
        load_model(tmp_path / "model")
