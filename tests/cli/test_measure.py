import os
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from cellqc import api
from cellqc.cli import app
from cellqc.core.errors import InvalidOutputError, InvalidParameterError
from cellqc.demo.synthetic.colonies import generate_colony_field, generate_mixed_field
from cellqc.demo.synthetic.cultures import generate_culture_field


@pytest.fixture
def data_directory(tmp_path, encoder):
    for name, count in [("one/field.png", 1), ("two/field.png", 2), ("two/field.tif", 3)]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = generate_colony_field("good", 1, (240, 320), colony_count=count, has_feeders=False).pixels
        cv2.imwrite(str(tmp_path / "in" / name), pixels)
    cv2.imwrite(
        str(tmp_path / "in/empty.png"), generate_mixed_field([], 0, (240, 320), has_feeders=False).pixels
    )
    (tmp_path / "in/broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    return tmp_path


def run_measure(directory, *options):
    arguments = ["measure", directory / "in", "--out", directory / "out.csv", *options]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return pd.read_csv(directory / "out.csv"), result.stderr


def test_measure_command_writes_row_per_object_and_mask_per_image(data_directory):
    table, notes = run_measure(
        data_directory, "--masks", data_directory / "masks", "--fields", data_directory / "fields.csv"
    )
    masks = {
        "one/field.png": "one/field.png",
        "two/field.png": "two/field.png",
        "two/field.tif": "two/field.tif.png",
    }
    for count, (file, mask) in enumerate(masks.items(), 1):
        labels = cv2.imread(str(data_directory / "masks" / mask), cv2.IMREAD_UNCHANGED)
        assert (labels.dtype, labels.max()) == (np.uint16, count)
        assert table[table.file == file].area.tolist() == np.bincount(labels.ravel())[1:].tolist()
    assert set(table.unit) == {"px"}
    assert (data_directory / "masks/empty.png").exists()
    fields = pd.read_csv(data_directory / "fields.csv", index_col="file")
    assert (fields.status["broken.png"], fields["count"]["empty.png"]) == ("unreadable", 0)
    assert "broken.png" in notes


def test_measure_command_converts_to_micrometers(data_directory):
    unscaled, scaled = run_measure(data_directory)[0], run_measure(data_directory, "--pixel-size", 0.5)[0]
    assert set(scaled.unit) == {"um"}
    for column, factor in [("area", 0.25), ("perimeter", 0.5), ("solidity", 1), ("x", 1)]:
        np.testing.assert_allclose(scaled[column], factor * unscaled[column], atol=1e-5)


def test_measure_command_rejects_masks_inside_input_directory(data_directory):
    original_bytes = (data_directory / "in/empty.png").read_bytes()
    with pytest.raises(InvalidParameterError, match="outside"):
        run_measure(data_directory, "--masks", data_directory / "in")
    assert (data_directory / "in/empty.png").read_bytes() == original_bytes


def test_measure_command_uses_named_segmenter(tmp_path):
    stain = np.full((120, 160), 5, np.uint8)
    for x in (30, 80, 130):
        cv2.circle(stain, (x, 60), 14, 200, -1)
    (tmp_path / "in").mkdir()
    cv2.imwrite(str(tmp_path / "in/dapi.png"), stain)
    table, _ = run_measure(tmp_path, "--find", "nuclei")
    assert sorted(table.x.round()) == [30, 80, 130]
    assert table.field_confluence[0] == pytest.approx(3 * np.pi * 14**2 / stain.size, rel=0.2)
    with pytest.raises(InvalidParameterError, match="sensitivity"):
        run_measure(tmp_path, "--find", "nuclei", "--sensitivity", 1)


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_measure_command_numbers_segmentation_classes_from_one(data_directory):
    run_measure(
        data_directory, "--regions", data_directory / "regions", "--fields", data_directory / "fields.xlsx"
    )
    regions = cv2.imread(str(data_directory / "regions/one/field.png"), cv2.IMREAD_UNCHANGED)
    row = pd.read_excel(data_directory / "fields.xlsx", index_col="file").loc["one/field.png"]
    assert regions.shape == (240, 320) and {1, 2} <= set(np.unique(regions)) <= {1, 2, 3}
    assert (row.confluence, row.colony_share) == pytest.approx(
        ((regions > 1).mean(), (regions == 2).mean()), abs=1e-4
    )
    assert np.isnan([row.differentiated, row.unusual]).all()


def test_measure_command_reports_anomalous_fraction(tmp_path, encoder):
    for name, seed, fraction in [*((f"normal/{n}.png", n, 0) for n in range(6)), ("in/odd.png", 9, 0.4)]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        field = generate_culture_field(
            seed, (140, 168), confluence=1, differentiated_fraction=fraction, artifact_level=0
        )
        cv2.imwrite(str(tmp_path / name), field.pixels)
    shutil.copy(tmp_path / "normal/0.png", tmp_path / "in/plain.png")
    run_measure(tmp_path, "--normal", tmp_path / "normal", "--fields", tmp_path / "fields.csv")
    anomalous_fractions = pd.read_csv(tmp_path / "fields.csv", index_col="file").unusual
    assert anomalous_fractions["plain.png"] == 0 < anomalous_fractions["odd.png"]


@pytest.mark.parametrize("option", ["--masks", "--regions"])
def test_measure_command_never_overwrites_photographs(data_directory, option):
    shutil.copytree(data_directory / "in", data_directory / "other")
    original_bytes = (data_directory / "other/empty.png").read_bytes()
    assert isinstance(
        run_command(
            "measure",
            data_directory / "in",
            "--out",
            data_directory / "o.csv",
            option,
            data_directory / "other",
        ).exception,
        InvalidOutputError,
    )
    assert (data_directory / "other/empty.png").read_bytes() == original_bytes


def test_measure_command_rejects_duplicate_outputs_and_user_workbook(data_directory):
    pd.DataFrame({"file": ["a.png"], "label": ["good"]}).to_excel(data_directory / "labels.xlsx")
    original_bytes, out = (data_directory / "labels.xlsx").read_bytes(), data_directory / "out.csv"
    for options in (
        ["--out", out, "--fields", out],
        ["--out", out, "--masks", data_directory / "m", "--regions", data_directory / "m"],
        ["--out", data_directory / "labels.xlsx"],
    ):
        assert isinstance(
            run_command("measure", data_directory / "in", *options).exception, InvalidOutputError
        )
    assert (data_directory / "labels.xlsx").read_bytes() == original_bytes and not out.exists()


def test_commands_keep_existing_tables_if_input_is_missing(tmp_path, stripes):
    api.save_model(api.train(stripes, "texture", folds=2), tmp_path / "model")
    out, fields = tmp_path / "out.csv", tmp_path / "fields.csv"
    for command, extra_options in (["classify", tmp_path / "model"], []), (["measure"], ["--fields", fields]):
        for path in (out, fields):
            path.write_text("earlier\n", encoding="utf-8")
        assert run_command(*command, tmp_path / "mistyped", "--out", out, *extra_options).exit_code == 1
        assert {path.read_text(encoding="utf-8") for path in (out, fields)} == {"earlier\n"}


@pytest.mark.skipif(os.name == "nt", reason="Windows needs a privilege to make links")
def test_measure_command_is_repeatable_with_link_cycles(data_directory):
    (data_directory / "in/self").symlink_to(data_directory / "in/self")
    (data_directory / "in/round").symlink_to(data_directory / "in")
    for _ in range(2):
        table, _ = run_measure(
            data_directory, "--masks", data_directory / "masks", "--find", "texture-colonies"
        )
    assert table.file.nunique() == 3
    (data_directory / "way").symlink_to(data_directory / "in")
    with pytest.raises(InvalidParameterError):
        run_measure(data_directory, "--masks", data_directory / "way/masks")
