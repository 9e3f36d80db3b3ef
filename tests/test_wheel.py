"""The wheel is self-contained: its commands run in a directory outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SMOKE_TEST_SCRIPT = """
import cellqc, sys
from cellqc.cli import app
from cellqc.core.resources import get_dashboard_directory
from streamlit.testing.v1 import AppTest
assert sys.argv[1] in cellqc.__file__ and (get_dashboard_directory() / ".streamlit" / "config.toml").exists()
app(["classify", str(next(get_dashboard_directory().glob("models/*.cellqc"))), sys.argv[2], "--out", "out.csv"], standalone_mode=False)
assert AppTest.from_file(get_dashboard_directory() / "app.py", default_timeout=60).run().title[0].value == "Welcome to CellQC"
"""


@pytest.mark.skipif(not shutil.which("uv"), reason="uv builds the wheel")
def test_wheel_runs_outside_checkout(tmp_path, stripes, workspace_path):
    subprocess.run(["uv", "build", "-q", "--wheel", "-o", tmp_path, Path(__file__).parents[1]], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    package_files = {
        path.relative_to(Path(__file__).parents[1])
        for path in Path(__file__).parents[1].glob("cellqc/**/*.*")
    }
    assert [
        path
        for path in package_files
        if "__pycache__" not in path.parts and not (tmp_path / "site" / path).exists()
    ] == []
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run(
        [sys.executable, "-c", SMOKE_TEST_SCRIPT, tmp_path / "site", stripes],
        cwd=tmp_path,
        env=environment,
        check=True,
    )
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 13
