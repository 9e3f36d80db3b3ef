"""The bundled starter model's suggestions. Features and cell maps are synthetic, so no encoder is needed."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from cellqc import registry
from cellqc.classification.starter import DOMAIN_BLOCK
from cellqc.extraction.extractor import PROPERTIES_ONLY_RECIPE
from cellqc.features.matrix import FeatureMatrix
from cellqc.features.specimen import BACKGROUND, COMPACT, LOOSE
from cellqc.services.inputs.importing import import_images
from cellqc.services.inputs.project_data import build_project_dataset
from cellqc.services.labeling import starter
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.projects.classes import rename_class
from cellqc.services.projects.images import get_image_names
from cellqc.services.projects.templates import create_project_from_template, get_template
from cellqc.storage.starter import load_starter_model
from tests.registration.scenes import make_scene
from tests.write_tracking import record_write_services

# The scene and the left edge of each field. The two "round" fields overlap.
FIELDS = {
    "round-left": (0, 0),
    "round-right": (0, 400),
    "notched": (1, 0),
    "sheet": (2, 0),
    "foreign": (3, 0),
}


def create_cell_map(name):
    """The field at a fifth of its size."""
    scene = np.full((120, 240), COMPACT if name == "sheet" else BACKGROUND, np.uint8)
    cv2.circle(scene, (120 if name.startswith("round") else 80, 60), 54, COMPACT, -1)
    if name == "notched":
        scene[(scene == COMPACT) & (np.arange(240) < 70)] = LOOSE
        scene[45:75, 70:] = BACKGROUND
    left = FIELDS[name][1] // 5
    return scene[:, left : left + 160]


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fields")
    for name, (seed, left) in FIELDS.items():
        pixels = make_scene(seed, (600, 1200))[:, left : left + 800]
        cv2.imwrite(str(directory / f"{name}.png"), pixels.clip(0, 255).astype(np.uint8))
    return directory


@pytest.fixture
def create_project(image_directory, workspace_path, monkeypatch):
    def load_cell_maps(sources, *arguments):
        return [create_cell_map(source.name[:-4]) for source in sources]

    def create_predicted_project(template_name):
        project = create_project_from_template(get_template(template_name), "Ada")
        import_images(project, paths=[image_directory], author="Ada", with_labels=False)
        dataset = build_project_dataset(project, PROPERTIES_ONLY_RECIPE, keep_unlabeled=True)
        domain = load_starter_model().domain.standardizer
        textures = np.stack([domain.mean + 3 * domain.std * ("foreign" in name) for name in dataset.names])
        features = FeatureMatrix(textures, ((DOMAIN_BLOCK, len(domain.mean)),))
        dataset = replace(dataset, features=features)
        starter.update_starter_predictions(project, registry.get_recipe("default"), dataset)
        return project

    monkeypatch.setattr(starter, "load_cell_maps", load_cell_maps)
    return create_predicted_project


def list_suggestions(project):
    names = get_image_names(project)
    return [
        ([names[image_id][:-4] for image_id in suggestion.image_ids], suggestion.class_name)
        for suggestion in starter.get_starter_suggestions(project).specimens
    ]


def test_get_starter_suggestions_covers_single_colonies_in_the_domain(create_project):
    project = create_project("colonies")
    rename_class(project, "bad", "throw away", "Ada")
    with record_write_services() as service_names:
        assert list_suggestions(project) == [
            (["notched"], "throw away"),
            (["round-left", "round-right"], "good"),
        ]
    assert not service_names and not project.labels.get_current()
    assert "H9" in starter.get_starter_suggestions(project).provenance

    sample_ids = {
        name[:-4]: project.samples.list_for_image(image_id)[0].id
        for image_id, name in get_image_names(project).items()
    }
    session = LabelingSession(project, "Ada")
    session.label_samples({sample_ids["round-left"]: "good"})
    assert list_suggestions(project) == [(["notched"], "throw away")]
    session.label_samples({sample_ids["sheet"]: "semigood"})
    assert list_suggestions(project) == []


def test_get_starter_suggestions_is_empty_for_other_assays(create_project):
    assert list_suggestions(create_project("rpe")) == []
