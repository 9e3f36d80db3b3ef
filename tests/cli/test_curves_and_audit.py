import json

import cv2
import numpy as np
import pytest
from sklearn.datasets import make_blobs
from typer.testing import CliRunner

from cellqc.cli import app
from cellqc.core.errors import InvalidParameterError
from cellqc.demo.synthetic.colonies import generate_colony_field


def run_command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def write_feature_table(path, values, labels, groups):
    lines = [",".join([*(f"f{index}" for index in range(values.shape[1])), "label", "group"])]
    lines += [
        ",".join([*map(str, row), f"c{label}", f"g{group}"])
        for row, label, group in zip(values, labels, groups, strict=True)
    ]
    path.write_text("\n".join(lines))
    return path


@pytest.fixture
def feature_table(tmp_path):
    values, labels = make_blobs(120, n_features=12, centers=6, cluster_std=3, random_state=0)
    return write_feature_table(tmp_path / "features.csv", values, labels, range(120))


def test_curves_command_reports_accuracy_per_budget(feature_table):
    result = run_command("curves", feature_table, "--budgets", "8, 30,500", "--repeats", 3, "--json")
    curves = json.loads(result.stdout)["curves"]
    assert list(curves["default"]) == ["8", "30"]
    assert curves["default"]["8"] > curves["random-supervised"]["8"]
    assert "Larger budgets were left out" in result.stderr
    assert "random-yatsi" in run_command("curves", feature_table, "--repeats", 1).stdout


@pytest.mark.parametrize("budgets", ["0", "ten", "-3", "500"])
def test_curves_command_rejects_invalid_budgets(feature_table, budgets):
    with pytest.raises(InvalidParameterError):
        run_command("curves", feature_table, f"--budgets={budgets}")


def test_curves_command_holds_out_whole_groups(tmp_path):
    rng, groups = np.random.default_rng(0), np.arange(160) // 4
    values = rng.normal(size=(40, 20))[groups] + rng.normal(0, 0.01, (160, 20))
    table = write_feature_table(tmp_path / "features.csv", values, groups % 2, groups)
    curves = json.loads(run_command("curves", table, "--budgets", 80, "--repeats", 3, "--json").stdout)[
        "curves"
    ]
    assert max(curve["80"] for curve in curves.values()) < 0.75


def test_audit_command_finds_exact_and_near_duplicates(tmp_path):
    fields = {
        f"{grade}/{index}.png": generate_colony_field(grade, index, (120, 160)).pixels
        for grade in ("good", "bad")
        for index in range(8)
    }
    fields |= {
        "bad/same.tif": fields["good/0.png"],
        "bad/resaved.jpg": fields["good/1.png"],
        "good/turned.png": np.rot90(fields["good/2.png"]),
    }
    for name, pixels in fields.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / name), pixels)
    label_check = json.loads(run_command("audit", tmp_path, "--recipe", "texture", "--json").stdout)
    conflicts = [["bad/same.tif", "good/0.png"], ["bad/resaved.jpg", "good/1.png"]]
    assert label_check["conflicts"] == conflicts
    assert label_check["duplicates"] == [*conflicts, ["good/2.png", "good/turned.png"]]
    assert "bad/same.tif = good/0.png" in run_command("audit", tmp_path, "--recipe", "texture").stdout


def test_audit_command_finds_conflicting_embryo_labels(shared_data):
    label_check = json.loads(
        run_command("audit", shared_data / "embryo-grades", "--recipe", "texture", "--json").stdout
    )
    assert len(label_check["conflicts"]) == 6
    assert ["BL Grade A/Bl A (27).png", "BL Grade B/Bl B (46).png"] in label_check["conflicts"]
