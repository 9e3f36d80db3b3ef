import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile

from cellqc import api, registry
from cellqc.classification import input_quality
from cellqc.classification.cross_validation import predict_out_of_fold
from cellqc.classification.expected_performance import estimate_performance
from cellqc.core.errors import InsufficientLabelsError
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.services.inputs.image_dataset import open_image_dataset
from tests.conftest import write_stripes

TEXTURE_RECIPE = registry.get_recipe("texture")


def make_colony_pixels(grade, seed):
    return generate_colony_field(grade, seed, (240, 320), has_feeders=False).pixels


@pytest.fixture(scope="module")
def colonies(tmp_path_factory):
    directory = tmp_path_factory.mktemp("colonies")
    for seed in range(30):
        grade = ("good", "bad")[seed % 2]
        tifffile.imwrite(
            directory / f"{seed}_{grade}.tif",
            make_colony_pixels(grade, seed),
            imagej=True,
            resolution=(1, 1),
            metadata={"unit": "um"},
        )
    return directory, api.train(directory, "texture")


def classify_pixels(model, path, pixels):
    cv2.imwrite(str(path), pixels)
    return api.classify(model, path)[0]


@pytest.mark.parametrize(
    ("degrade", "reason"),
    [
        (lambda pixels: np.zeros_like(pixels), input_quality.BLANK_MESSAGE),
        (
            lambda pixels: np.random.default_rng(0).normal(120, 3, pixels.shape).astype(np.uint8),
            input_quality.BLANK_MESSAGE,
        ),
        (lambda pixels: cv2.convertScaleAbs(pixels, alpha=2.5), input_quality.SATURATED_MESSAGE),
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 4), input_quality.BLURRED_MESSAGE),
        (lambda pixels: np.tile(pixels[100:124, 140:172], (10, 10)), input_quality.UNFAMILIAR_MESSAGE),
    ],
)
def test_classify_reviews_degraded_image_with_reason_and_grade(colonies, tmp_path, degrade, reason):
    row = classify_pixels(colonies[1], tmp_path / "a.png", degrade(make_colony_pixels("good", 100)))
    assert (row["status"], row["reason"]) == ("review", reason) and row["grade"] in ("good", "bad")


def test_classify_does_not_report_dim_image_as_blank(colonies, tmp_path):
    dim_row = classify_pixels(
        colonies[1], tmp_path / "dim.png", make_colony_pixels("good", 100).astype(np.uint16) * 20 + 1
    )
    assert dim_row["reason"] != input_quality.BLANK_MESSAGE


def test_classify_reviews_different_pixel_size(colonies, tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif",
        make_colony_pixels("good", 100),
        imagej=True,
        resolution=(2, 2),
        metadata={"unit": "um"},
    )
    assert "0.5 µm" in api.classify(colonies[1], tmp_path / "a.tif")[0]["reason"]


def test_classify_marks_training_image_under_any_name_or_format(colonies, tmp_path):
    assert classify_pixels(colonies[1], tmp_path / "renamed.png", make_colony_pixels("good", 0))[
        "in_training"
    ]
    assert not classify_pixels(colonies[1], tmp_path / "new.png", make_colony_pixels("good", 100))[
        "in_training"
    ]


def test_estimate_performance_warns_about_few_labels(colonies):
    assert "bad has 15 of 20" in estimate_performance(colonies[1]).warning


def test_classify_gives_real_image_no_grade_with_synthetic_model(tmp_path):
    for seed in range(6):
        save_synthetic_image(
            tmp_path / "data" / f"{seed}_{('good', 'bad')[seed % 2]}.png",
            make_colony_pixels(("good", "bad")[seed % 2], seed),
        )
    model = api.train(tmp_path / "data", "texture")
    row = classify_pixels(model, tmp_path / "unmarked.png", make_colony_pixels("good", 50))
    assert (row["status"], row["grade"], row["confidence"]) == ("review", "", None)
    assert api.classify(model, tmp_path / "data")[0]["grade"]


def test_predict_out_of_fold_ignores_labels_of_own_group(colonies):
    dataset = open_image_dataset(colonies[0]).build_dataset(TEXTURE_RECIPE)
    dataset = replace(dataset, groups=np.arange(30) // 6)
    flipped_dataset = replace(
        dataset, labels=np.where(dataset.groups == 0, 1 - dataset.labels, dataset.labels)
    )
    np.testing.assert_allclose(
        predict_out_of_fold(dataset, TEXTURE_RECIPE).scores[:6],
        predict_out_of_fold(flipped_dataset, TEXTURE_RECIPE).scores[:6],
    )


def test_predict_out_of_fold_scores_human_labels_and_ignores_machine_labels(colonies):
    dataset = open_image_dataset(colonies[0]).build_dataset(TEXTURE_RECIPE)
    origins = ["person"] * 20 + ["accepted"] * 4 + ["machine"] * 6
    dataset = replace(
        dataset, rows=[replace(row, origin=origin) for row, origin in zip(dataset.rows, origins, strict=True)]
    )
    scores = predict_out_of_fold(dataset, TEXTURE_RECIPE).scores
    assert len(scores) == 20
    np.testing.assert_allclose(
        scores, predict_out_of_fold(dataset.select_rows(np.arange(24)), TEXTURE_RECIPE).scores
    )


def test_train_explains_insufficient_labels(tmp_path):
    directory = write_stripes(tmp_path / "data", ("good",))
    with pytest.raises(InsufficientLabelsError, match="at least one other class"):
        api.train(directory, "texture")
    write_stripes(directory, ("bad",), 1, seed=1)
    with pytest.raises(InsufficientLabelsError, match="'bad' has too few images"):
        api.train(directory, "texture")
    shutil.copy(directory / "bad" / "img1000.png", directory / "bad" / "copy.png")
    with pytest.raises(InsufficientLabelsError, match="'bad' are in one group"):
        api.train(directory, "texture")
    (write_stripes(directory, ("bad",), 3, seed=2) / "semigood").mkdir()
    assert "semigood" in " ".join(api.train(directory, "texture").card.notes)
