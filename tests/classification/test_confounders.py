"""Models whose classes are confounded with an image property or with metadata."""

import cv2
import numpy as np
import pytest

from cellqc import api
from cellqc.classification.confounders import MetadataConfounder, find_metadata_confounders
from cellqc.classification.expected_performance import estimate_performance
from cellqc.services.inputs.importing import import_images
from cellqc.services.training.models import open_model
from cellqc.services.training.train import allow_confounders, train_project
from cellqc.storage.workspace import Workspace

CONFOUNDING_TRANSFORMS = {
    "size": lambda pixels: cv2.resize(pixels, (64, 64), interpolation=cv2.INTER_AREA),
    "brightness": lambda pixels: cv2.add(pixels, 70),
    "marks": lambda pixels: cv2.rectangle(pixels.copy(), (50, 84), (88, 87), 255, -1),
}


def write_confounded_images(directory, transform, seed=0, name_template="{number}"):
    """Write one texture under two labels, and apply `transform` to the images of `b`."""
    rng = np.random.default_rng(seed)
    for index in range(32):
        pixels = cv2.GaussianBlur(rng.normal(110, 80, (96, 96)), (0, 0), 1.5).clip(0, 255).astype(np.uint8)
        label = "ab"[index % 2]
        (directory / label).mkdir(parents=True, exist_ok=True)
        file_stem = name_template.format(number=f"img{index}", side=index % 2 + 1)
        cv2.imwrite(
            str(directory / label / f"{file_stem}.png"), transform(pixels) if label == "b" else pixels
        )
    return directory


@pytest.mark.parametrize("kind", CONFOUNDING_TRANSFORMS)
def test_classify_reviews_everything_with_unconfirmed_confounder(kind, tmp_path):
    api.save_model(
        api.train(write_confounded_images(tmp_path / "known", CONFOUNDING_TRANSFORMS[kind]), "texture"),
        tmp_path / "model",
    )
    model = api.load_model(tmp_path / "model")
    confounder = next(confounder for confounder in model.card.image_confounders if confounder.kind == kind)
    for index, rows in enumerate(confounder.example_rows):
        assert set(model.labels[rows]) == {index} and set(rows) <= model.thumbnails.keys()
    assert {
        row["cause"]
        for row in api.classify(
            model, write_confounded_images(tmp_path / "new", CONFOUNDING_TRANSFORMS[kind], 1)
        )
    } == {"shortcut"}
    assert estimate_performance(model).review_fraction == 1


def test_train_reports_no_confounder_for_texture_difference(tmp_path):
    blur = lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 2)  # noqa: E731
    assert not api.train(write_confounded_images(tmp_path, blur), "texture").card.image_confounders


def test_train_accepts_allowed_confounder(tmp_path):
    model = api.train(
        write_confounded_images(tmp_path / "known", CONFOUNDING_TRANSFORMS["size"]),
        "texture",
        allow_shortcuts=True,
    )
    rows = api.classify(model, write_confounded_images(tmp_path / "new", CONFOUNDING_TRANSFORMS["size"], 1))
    assert model.card.image_confounders and sum(row["status"] == "graded" for row in rows) > 24


def test_confirm_confounders_is_idempotent(workspace_path, tmp_path):
    project = Workspace().create_project("Lab", recipe="texture")
    import_images(
        project,
        paths=[write_confounded_images(tmp_path / "known", CONFOUNDING_TRANSFORMS["size"])],
        author="Ada",
    )
    original_model = project.models.get(train_project(project, author="Ada")["model"])
    for _ in range(2):
        allow_confounders(project, original_model, "Ben")
    assert len(project.models.list_all()) == 2 and open_model(project, original_model).awaits_confirmation
    assert not open_model(project, project.models.get_active()).awaits_confirmation


@pytest.mark.parametrize(
    ("name_template", "metadata_key", "value"),
    [("2024-03-1{side}_{number}", "date", "2024-03-12"), ("plate{side}_{number}", "plate", "plate2")],
)
def test_train_reports_date_or_plate_confounder(name_template, metadata_key, value, tmp_path):
    model = api.train(
        write_confounded_images(tmp_path, lambda pixels: pixels, name_template=name_template),
        "texture",
        groups="none",
    )
    assert MetadataConfounder("b", metadata_key, value) in model.card.metadata_confounders


def test_find_metadata_confounders_ignores_shared_and_unique_values():
    labels = ["a", "b"] * 10
    metadata = {"date": ["1"] * 10 + ["2"] * 10, "plate": list(map(str, range(20))), "unknown": [""] * 20}
    assert not find_metadata_confounders(labels, metadata)
