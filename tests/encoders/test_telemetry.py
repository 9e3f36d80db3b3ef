import os
import subprocess
import sys

from cellqc.encoders.dinov2.network import get_cache_directory


def test_measure_command_writes_nothing_to_home_directory(encoder, stripes, tmp_path, workspace_path):
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    # ONNX Runtime also turns telemetry off when it sees CI, which would hide the fault.
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("ORT_DISABLE_TELEMETRY", "CI") and not name.startswith("XDG_")
    }
    environment |= dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(home_directory))
    environment["CELLQC_CACHE"] = str(get_cache_directory())
    command = ["measure", next(stripes.rglob("*.png")), "--out", tmp_path / "colonies.csv"]
    subprocess.run([sys.executable, "-m", "cellqc", *command], env=environment, check=True)
    assert [path for path in home_directory.rglob("*") if path.is_file()] == []
