"""Descriptors of whole mosaics, on synthetic colonies that span two fields."""

import cv2
import numpy as np
import pytest

from cellqc import api
from cellqc.core.errors import UnusableImageError
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.encoders.base import get_default_encoder
from cellqc.extraction.mosaic_features import select_colony
from cellqc.io.image_data import ImageData
from cellqc.io.region import extract_object_masks
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.registration.mosaic import MosaicLayout
from cellqc.segmentation.classical.colonies import find_colonies, find_colonies_multiscale
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.grading.explain import find_similar_examples
from cellqc.services.grading.specimen_corrections import detach_field
from cellqc.services.inputs.project_data import build_project_dataset
from cellqc.services.projects.templates import create_project_from_template, get_template
from cellqc.services.training.models import store_model

LAYOUT = MosaicLayout((0, 1), ((0, 0), (40, 0)), ((50, 60), (50, 60)))
SCENE_SHAPE, FIELD_WIDTH = (300, 440), 280


def split_into_fields(scene):
    return {0: extract_object_masks(scene[:, :60]), 1: extract_object_masks(scene[:, 40:])}


def test_select_colony_restores_a_mask_that_spans_fields():
    scene = cv2.ellipse(np.zeros((50, 100), np.uint8), (50, 25), (40, 15), 10, 0, 360, 1, -1)
    assert (
        select_colony(LAYOUT, split_into_fields(scene)).to_bytes()
        == extract_object_masks(scene)[0].to_bytes()
    )
    # A field with no masks leaves the overlap to its neighbor.
    assert select_colony(LAYOUT, split_into_fields(scene) | {1: []}).mask.sum() == scene[:, :60].sum()


@pytest.mark.parametrize("centers", [[], [20, 80]], ids=["empty", "two colonies"])
def test_select_colony_rejects_a_mosaic_without_one_colony(centers):
    scene = np.zeros((50, 100), np.uint8)
    for x in centers:
        cv2.circle(scene, (x, 25), 12, 1, -1)
    with pytest.raises(UnusableImageError):
        select_colony(LAYOUT, split_into_fields(scene))


@pytest.fixture(scope="module")
def colonies(tmp_path_factory):
    """A directory of four colonies in two fields each, and the true area of each file's colony."""
    directory, areas = tmp_path_factory.mktemp("colonies"), {}
    names = iter(["ash", "fig", "oak", "yew", "elm", "bay", "fir", "box"])
    for seed, grade in enumerate(["good", "good", "bad", "bad"]):
        scene = generate_colony_field(grade, seed, SCENE_SHAPE, colony_count=1, has_feeders=False)
        for left in (0, SCENE_SHAPE[1] - FIELD_WIDTH):
            name = f"{grade}/{next(names)}.png"
            save_synthetic_image(directory / name, scene.pixels[:, left : left + FIELD_WIDTH])
            areas[name] = np.count_nonzero(scene.labels)
    return directory, areas


def test_features_gives_each_field_the_area_of_its_whole_colony(colonies):
    directory, expected_areas = colonies
    areas = {row["file"]: row["mosaic-shape_1"] for row in api.features(directory, "mosaic-shape")}
    assert areas == pytest.approx(expected_areas, rel=0.15)
    assert len(set(areas.values())) == 4


def test_kavitha_recipe_trains_and_grades_by_mosaic(colonies, monkeypatch):
    # Without the encoder, the pipeline does not check each field's segmentation.
    monkeypatch.setattr(type(get_default_encoder()), "is_installed", lambda encoder: False)
    directory, _ = colonies
    model = api.train(directory, "kavitha", groups="none", folds=2)
    assert model.card.group_count == 4
    rows = api.classify(model, directory)
    assert len({row["specimen"] for row in rows}) == 4
    assert len({(row["specimen"], row["status"], row["confidence"]) for row in rows}) == 4

    project = create_project_from_template(get_template("crystallisation"), "Ada")
    store_model(project, model, "Kavitha", "Ada", True)
    batch = create_batch(project, "Monday", "Ada")
    # The second field arrives later, and updates the first one's result.
    for name in ("ash", "fig"):
        classify_batch(project, batch=batch.id, paths=[directory / "good" / f"{name}.png"])
    results = project.results.list_for_batch(batch.id)
    expected = next(row for row in rows if row["file"] == "good/ash.png")
    assert [result.specimen for result in results] == [expected["specimen"]] * 2
    examples = find_similar_examples(project, model, results[0].sample_id)
    assert {example.name for example in examples[:2]} == {"good/ash.png", "good/fig.png"}

    def count_distinct_vectors():
        dataset = build_project_dataset(project, model.recipe, keep_unlabeled=True)
        return len(np.unique(dataset.features.values, axis=0))

    assert count_distinct_vectors() == 1
    detach_field(project, results[0].image_id, "Ada")
    assert count_distinct_vectors() == 2


def test_find_colonies_multiscale_finds_a_colony_at_high_magnification(shared_data):
    path = shared_data / "mamaeva-h9" / "images" / "81x40_good.jpg"
    image = ImageData.from_array(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
    assert not find_colonies(image)
    colony = max(find_colonies_multiscale(image), key=lambda object_mask: object_mask.mask.sum())
    assert colony.centroid == pytest.approx((670, 470), abs=30)


@pytest.mark.parametrize("has_feeders", [False, True])
def test_find_colonies_multiscale_returns_nothing_without_a_colony(has_feeders):
    field = generate_colony_field("good", 0, SCENE_SHAPE, colony_count=0, has_feeders=has_feeders)
    assert not find_colonies_multiscale(ImageData.from_array(field.pixels))
