"""Real microscope files load as their published description states."""

import json
import re
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from cellqc.cli import app
from cellqc.io.discovery import discover_images
from cellqc.io.fingerprint import compute_fingerprint
from cellqc.io.inspection import inspect_file
from cellqc.io.loader import load_image
from tests.image_loading import load_first_field

MICRO_MANAGER_FILE = "181003_multi_pos_time_course_1_MMStack.ome.tif"
FIELD_COUNTS = {
    "czi_two_scenes.czi": 2,
    "czi_time_z.czi": 3,
    "nd2_cluster.nd2": 3,
    "lif_tiles_time_z.lif": 8,
    MICRO_MANAGER_FILE: 20,
    "tiff_multipage.tif": 2,
    "tiff_multipage_mixed_sizes.tiff": 3,
}


@pytest.fixture
def formats_directory(shared_data):
    return shared_data / "formats"


def test_inspect_file_matches_published_axes_range_and_pixel_size(formats_directory):
    text = (formats_directory / "SOURCE.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(.+?)` \|.*?\|.*?\| (.*?) \| (.*?) \|", text, re.MULTILINE)
    assert len(rows) == 28
    for name, description, pixel_size in rows:
        inspection = inspect_file(formats_directory / name)
        # The description leaves out Keyence's own calibration, 754.88 nm.
        pixel_size = "0.755" if "keyence" in name else pixel_size
        axes, shape, dtype, low, high = re.search(
            r"([A-Z,]+) ([\d×]+), (\w+), (\d+)–(\d+)", description
        ).groups()
        expected = dict(zip(axes.replace(",", ""), map(int, shape.split("×")), strict=True))
        assert dict(zip(inspection["axes"], inspection["shape"], strict=True)) == expected, name
        assert inspection["dtype"] == dtype
        if dtype != "bool":  # That file's values are looked up in its palette.
            assert inspection["range"] == [int(low), int(high)], name
        assert inspection["pixel_size_um"] == (
            None if pixel_size == "–" else pytest.approx(float(pixel_size.split()[0]), 1e-3)
        )
        assert len(inspection["graded"]["images"]) == FIELD_COUNTS.get(name, 1), name


def test_load_image_is_independent_of_file_name(formats_directory, tmp_path):
    for index, path in enumerate(
        sorted(set(formats_directory.iterdir()) - {formats_directory / "SOURCE.md"})
    ):
        renamed = shutil.copyfile(path, tmp_path / f"größe {index}")
        assert compute_fingerprint(load_image(discover_images([renamed])[-1])) == compute_fingerprint(
            load_image(discover_images([path])[-1])
        ), path.name


def test_load_image_matches_across_equivalent_files(formats_directory):
    def load_pixels(name):
        return load_first_field(formats_directory / name).pixels.astype(int)

    np.testing.assert_array_equal(load_pixels("tiff_miniswhite.tif"), load_pixels("tiff_minisblack_twin.tif"))
    assert np.abs(load_pixels("jpeg_exif_6.jpg") - load_pixels("bmp_rgb.bmp")).mean() == pytest.approx(
        4.7, abs=0.1
    )


def test_load_image_matches_reference_readers(formats_directory):
    import liffile
    import nd2
    import tifffile

    from cellqc.io.source import LoadSettings

    for name, reference_array, white in [
        (
            MICRO_MANAGER_FILE,
            tifffile.imread(formats_directory / MICRO_MANAGER_FILE)[:, :, None, None],
            65535,
        ),
        ("nd2_cluster.nd2", nd2.imread(formats_directory / "nd2_cluster.nd2"), 4095),
        ("lif_tiles_time_z.lif", liffile.imread(formats_directory / "lif_tiles_time_z.lif"), 255),
    ]:
        fields = reference_array.reshape(-1, *reference_array.shape[-4:]).max(axis=1).transpose(0, 2, 3, 1)
        loaded = [
            load_image(source, LoadSettings("max")).pixels
            for source in discover_images([formats_directory / name])
        ]
        np.testing.assert_allclose(loaded, fields * (255 / white), atol=1e-3)


def test_inspect_command_prints_axes_and_field_count(formats_directory):
    path = str(formats_directory / "tiff_12in16_offset_deflate.tif")
    inspection = json.loads(CliRunner().invoke(app, ["inspect", path, "--json"]).stdout)
    assert (inspection["axes"], inspection["shape"], inspection["bit_depth"]) == ("YX", [1024, 1344], 12)
    assert (
        "Graded as 3 images"
        in CliRunner().invoke(app, ["inspect", str(formats_directory / "czi_time_z.czi")]).stdout
    )
