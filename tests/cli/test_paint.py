import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from cellqc import api
from cellqc.cli import app
from cellqc.core.errors import (
    InsufficientLabelsError,
    InvalidOutputError,
    InvalidParameterError,
    UnreadableImageError,
    UnusableImageError,
)
from cellqc.demo.synthetic.cultures import generate_culture_field


@pytest.fixture
def data_directory(tmp_path, encoder, monkeypatch):
    """Three synthetic fields with one file name. Two have annotations, named as two programs export them."""
    monkeypatch.chdir(tmp_path)
    for seed, annotation_name in enumerate(["field.png", "Field_Labels.PNG", None]):
        field = generate_culture_field(seed, (160, 200), confluence=0.5, differentiated_fraction=0.3)
        for subdirectory in "images", "strokes":
            (tmp_path / subdirectory / f"day{seed}").mkdir(parents=True)
        cv2.imwrite(f"images/day{seed}/field.tif", field.pixels)
        if annotation_name:
            cv2.imwrite(
                f"strokes/day{seed}/{annotation_name}", field.class_labels * (np.arange(200) % 30 < 5)
            )
    return tmp_path


def run_command(command_line):
    result = CliRunner().invoke(app, command_line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_paint_command_trains_classifier_for_differentiated_fraction(data_directory):
    run_command("paint images --strokes strokes --classes ground,colony,differentiated --out lab.cellqcmap")
    run_command("measure images --map lab.cellqcmap --out colonies.csv --fields fields.csv --regions regions")
    assert pd.read_csv("fields.csv").differentiated.tolist() == pytest.approx([0.3] * 3, abs=0.1)
    assert np.unique(cv2.imread("regions/day2/field.png", 0)).tolist() == [1, 2, 3]
    assert api.load_map("lab.cellqcmap").field_count == 2


def test_paint_accepts_nested_annotations_and_reports_unused_ones(data_directory):
    shutil.copy("strokes/day0/field.png", "strokes/mistyped.png")
    shutil.move("strokes", "images/strokes")
    training_result = api.paint(
        "images", "images/strokes", ["dish", "cells", "flat=differentiated", "feeders"]
    )
    assert (training_result.unmatched, training_result.unpainted) == (("mistyped.png",), ("feeders",))
    assert [segmentation_class.role for segmentation_class in training_result.map.classes] == [
        "ground",
        "colony",
        "differentiated",
        "feeder",
    ]


def test_paint_rejects_invalid_input_without_writing(data_directory):
    for error_type, arguments in [
        (InvalidParameterError, ("images", "nowhere")),
        (InsufficientLabelsError, ("images", "strokes/day2")),
        (UnusableImageError, ("images", "strokes", "ground,colony")),
    ]:
        with pytest.raises(error_type):
            api.paint(*arguments, out="map")
    with pytest.raises(InvalidOutputError):
        api.paint("images", "strokes", out="strokes/day0/field.png")
    (data_directory / "images/day0/field.tif").write_bytes(b"II*\0")
    with pytest.raises(UnreadableImageError):
        api.paint("images", "strokes", out="map")
    assert not (data_directory / "map").exists()
