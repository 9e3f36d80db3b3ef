"""An invalid command line fails with a clear error and modifies no file."""

import os
import shutil
import stat

import openpyxl
import pytest
from typer.testing import CliRunner

from cellqc.cli import app
from cellqc.core.errors import CellQCError
from cellqc.core.resources import get_dashboard_directory
from cellqc.storage.workspace import Workspace

MEASURE_COMMAND = "measure a --find texture-colonies"
OUTPUT_COMMANDS = [
    f"{MEASURE_COMMAND} --out",
    f"{MEASURE_COMMAND} --out new.csv --fields",
    "classify model.cellqc a --out",
    "features a --descriptor intensity-histogram --out",
    "train lab --out",
    "compare lab --out",
    "compare lab --html",
    "report a --out",
    "export --out",
    "wells --out",
    "paint a --strokes b --classes ground,colony --out",
]
PROTECTED_FILES = ["lab/labels.xlsx", "lab/labels.csv", "b/img0.png", "locked.csv"]


@pytest.fixture
def working_directory(tmp_path, stripes, monkeypatch):
    monkeypatch.setenv("CELLQC_WORKSPACE", str(tmp_path / "workspace"))
    Workspace().create_project("Lab")
    shutil.copytree(stripes, tmp_path / "desk" / "lab")
    monkeypatch.chdir(directory := tmp_path / "desk")
    for subdirectory, class_name in ("a", "fine"), ("b", "coarse"):
        (directory / subdirectory).mkdir()
        shutil.copy(min((stripes / class_name).iterdir()), directory / subdirectory / "img0.png")
    shutil.copy(next(get_dashboard_directory().glob("models/*.cellqc")), "model.cellqc")
    openpyxl.Workbook().save("lab/labels.xlsx")
    for name in "lab/labels.csv", "earlier.csv", "locked.csv":
        (directory / name).write_text(
            "file,label\nimg0.png,fine\n" if "labels" in name else "file,size\na,1\n"
        )
    (directory / "empty").mkdir()
    (directory / "earlier.html").write_text("<p>Monday</p>")
    (directory / "locked.csv").chmod(stat.S_IREAD)
    return directory


def assert_rejected(directory, command_line):
    def read_all_files():
        return {path: path.read_bytes() for path in directory.rglob("*") if os.path.isfile(path)}  # noqa: PTH113

    original_files, result = read_all_files(), CliRunner().invoke(app, command_line.split())
    assert result.exit_code and isinstance(result.exception, CellQCError | SystemExit), (
        command_line,
        result.exception,
    )
    assert read_all_files() == original_files, command_line
    return result


@pytest.mark.parametrize("command_prefix", OUTPUT_COMMANDS)
def test_commands_never_overwrite_user_files(working_directory, command_prefix):
    causes = [
        assert_rejected(working_directory, f"{command_prefix} {name}").exception.cause
        for name in PROTECTED_FILES
    ]
    assert causes[-1] == "read-only"


@pytest.mark.parametrize(
    "command_line",
    [
        f"{MEASURE_COMMAND} --out new.csv --masks b",
        "measure a --out new.csv --regions b",
        f"{MEASURE_COMMAND} --out new.csv --fields ./new.csv",
        f"{MEASURE_COMMAND} --out masks/img0.png --masks masks",
        "measure a --out new.csv --masks masks --regions masks",
        "compare lab --out new.csv --html new.csv",
        "measure mistyped --find texture-colonies --out earlier.csv",
        "report empty --out earlier.html",
        "classify model.cellqc mistyped --out earlier.csv",
        "classify model.cellqc a --out model.cellqc",
        "features mistyped --descriptor intensity-histogram --out earlier.csv",
    ],
)
def test_commands_modify_no_file_on_invalid_arguments(working_directory, command_line):
    assert_rejected(working_directory, command_line)


@pytest.mark.skipif(os.name == "nt", reason="links need an administrator on Windows")
def test_measure_command_replaces_its_outputs_despite_link_cycles(working_directory):
    (working_directory / "a" / "again").symlink_to(working_directory / "a")
    (working_directory / "a" / "loop").symlink_to(working_directory / "a" / "loop")
    for _ in range(2):
        command_line = f"{MEASURE_COMMAND} --out objects.csv --fields fields.xlsx --masks masks"
        assert CliRunner().invoke(app, command_line.split(), catch_exceptions=False).exit_code == 0
    assert [path.name for path in (working_directory / "masks").iterdir()] == ["img0.png"]
    assert openpyxl.load_workbook("fields.xlsx").active["A2"].value == "img0.png"
