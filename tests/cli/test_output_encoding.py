import os
import subprocess
import sys

import numpy as np
import tifffile


def test_main_escapes_characters_missing_from_code_page(tmp_path):
    tifffile.imwrite(tmp_path / "细胞.ome.tif", np.ones((9, 9), "u1"), metadata={"PhysicalSizeX": 0.5})
    process = subprocess.run(
        [sys.executable, "-m", "cellqc", "inspect", tmp_path / "细胞.ome.tif"],
        env=os.environ | {"PYTHONIOENCODING": "cp866"},
        capture_output=True,
        check=True,
    )
    assert "细胞.ome.tif" in process.stdout.decode("unicode_escape")
