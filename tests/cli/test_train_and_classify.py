import csv
import json
import shutil
import subprocess
import sys

import numpy as np
from typer.testing import CliRunner

from cellqc.cli import app
from cellqc.core.errors import InvalidParameterError


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def read_rows(path):
    return list(csv.DictReader(path.open(encoding="utf-8-sig")))


def test_commands_train_classify_and_evaluate(stripes, tmp_path):
    model, out = tmp_path / "model.cellqc", tmp_path / "out.csv"
    assert run_command("train", stripes, "--out", model, "--recipe", "texture").exit_code == 0
    zip_path = shutil.make_archive(tmp_path / "images", "zip", stripes)
    assert run_command("classify", model, zip_path, tmp_path / "missing.png", "--out", out).exit_code == 0
    table = read_rows(out)
    assert list(table[0])[:7] == ["file", "status", "grade", "confidence", "reason", "p_coarse", "p_fine"]
    assert [row["grade"] for row in table] == ["coarse"] * 6 + ["fine"] * 6 + [""]
    assert table[-1]["status"] == "unreadable"
    assert isinstance(
        run_command("classify", model, stripes, "--out", model).exception, InvalidParameterError
    )

    scores = json.loads(
        run_command("evaluate", stripes, "--recipe", "texture", "--folds", 3, "--json").stdout
    )
    assert (scores["accuracy"], scores["auc"], scores["groups"]) == (1, 1, 12)
    assert scores["tpr"] == {"coarse": 1, "fine": 1}


def test_features_command_writes_row_per_image(stripes, tmp_path):
    assert run_command("features", stripes, "--descriptor", "lbp", "--out", tmp_path / "f.csv").exit_code == 0
    table = read_rows(tmp_path / "f.csv")
    assert (len(table), len(table[0])) == (12, 1 + 302)


def test_classify_command_matches_feature_columns_by_name(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 20)
    lines = [
        f"{index % 2 + value},{value},{'ab'[index % 2]},{index // 4}" for index, value in enumerate(noise)
    ]
    (tmp_path / "known.csv").write_text("\n".join(["width,height,label,group", *lines]))
    (tmp_path / "new.csv").write_text("height,width\n0,1\n0,0\n")
    assert json.loads(run_command("evaluate", tmp_path / "known.csv", "--json").stdout)["groups"] == 5
    run_command("train", tmp_path / "known.csv", "--out", tmp_path / "m")
    run_command("classify", tmp_path / "m", tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    assert [row["grade"] for row in read_rows(tmp_path / "out.csv")] == ["b", "a"]


def test_main_prints_no_traceback_and_help_imports_no_numpy(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "cellqc"]
    assert "numpy" not in subprocess.run([*command, "--help"], capture_output=True, text=True).stderr
    failed_process = subprocess.run(
        [sys.executable, "-m", "cellqc", "restore", __file__], capture_output=True, text=True
    )
    assert (
        failed_process.returncode == 1
        and "not a CellQC project" in failed_process.stderr
        and "Traceback" not in failed_process.stderr
    )
