"""The pixel size and acquisition time of a file are either correct or unknown."""

import struct
import zipfile
from datetime import UTC, datetime

import numpy as np
import pytest
import tifffile
from PIL import Image

from cellqc.io.acquisition_time import read_acquisition_time
from cellqc.io.discovery import discover_images
from tests.image_loading import load_first_field

GRAY = np.random.default_rng(0).integers(0, 256, (20, 30), dtype=np.uint8)
CYTATION_XML = "<BTIImageMetaData><ImageWidthMicrons>48</ImageWidthMicrons></BTIImageMetaData>"


def build_resolution_options(width_um, height_um=None):
    return {"resolution": (1e4 / width_um, 1e4 / (height_um or width_um)), "resolutionunit": "CENTIMETER"}


@pytest.mark.parametrize(
    ("options", "expected_size_um"),
    [
        (build_resolution_options(0.65), 0.65),
        (build_resolution_options(6.45), None),
        (build_resolution_options(3.45), None),
        (build_resolution_options(0.5, 1), None),
        ({"resolution": (300, 300), "resolutionunit": "INCH"}, None),
        ({"imagej": True, "resolution": (0.2, 0.2), "metadata": {"unit": "micron"}}, 5),
        ({"imagej": True, "resolution": (2, 1), "metadata": {"unit": "micron"}}, None),
        ({"imagej": True, "resolution": (1550, 1550), "metadata": {"unit": "cm"}}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 1.0}}, None),
        (
            {
                "ome": True,
                "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"},
            },
            0.5,
        ),
        ({"extratags": [(51123, "s", 0, '{"PixelSizeUm": 2.6}', True)]}, 2.6),
        ({"description": CYTATION_XML, "metadata": None}, 1.6),
    ],
)
def test_read_pixel_size_accepts_only_unambiguous_calibration(tmp_path, options, expected_size_um):
    tifffile.imwrite(tmp_path / "a.tif", GRAY, **options)
    assert load_first_field(tmp_path / "a.tif").pixel_size_um == pytest.approx(expected_size_um)


@pytest.mark.parametrize(("exponent", "expected_size_um"), [(-6, 0.69), (0, None)])
def test_read_pixel_size_parses_olympus_private_tag(tmp_path, exponent, expected_size_um):
    path, pointer = tmp_path / "a.tif", 0x0BADF00D
    tifffile.imwrite(path, GRAY, resolution=(72, 72), extratags=[(33560, "I", 1, pointer, True)])
    end = path.stat().st_size
    header = struct.pack("<4s6x5h6x32sHhhI", b"SIS0", 0, 9, 1, 0, 120, b"", 1, 1, 1, end + 68)
    general_section = struct.pack("<10xhdd8xd68x", exponent, 0.69, 0.69, 10)
    path.write_bytes(
        path.read_bytes().replace(*(struct.pack("<I", offset) for offset in (pointer, end)))
        + header
        + general_section
    )
    assert load_first_field(path).pixel_size_um == pytest.approx(expected_size_um)


def test_read_acquisition_time_parses_exif_tiff_and_ome(tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: "2026:03:01 09:30:00"}
    Image.fromarray(GRAY).save(tmp_path / "a.jpg", exif=exif)
    tifffile.imwrite(tmp_path / "b.tif", GRAY, datetime="2026:03:02 09:30:00")
    metadata = {
        "axes": "TYX",
        "AcquisitionDate": "2026-03-03T09:30:00",
        "TimeIncrement": 24,
        "TimeIncrementUnit": "h",
    }
    tifffile.imwrite(tmp_path / "c.ome.tif", np.stack([GRAY, GRAY]), metadata=metadata)
    tifffile.imwrite(tmp_path / "d.tif", GRAY, datetime="1970:01:01 00:00:00")
    (tmp_path / "e.png").write_bytes(b"cut")
    expected = [datetime(2026, 3, day, 9, 30) for day in (1, 2, 3, 4)]
    assert [read_acquisition_time(source) for source in discover_images([tmp_path])] == [
        *expected,
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("name", "expected_time"),
    [
        ("czi_two_scenes.czi", datetime(2024, 9, 3, 15, 9, 38, tzinfo=UTC)),
        ("181003_multi_pos_time_course_1_MMStack.ome.tif", datetime(2018, 10, 3, 20, 54, 43, tzinfo=UTC)),
        # Its text says 15:55:27, in Central European Summer Time.
        ("nd2_cluster.nd2", datetime(2014, 6, 18, 13, 55, 27, tzinfo=UTC)),
    ],
)
def test_read_acquisition_time_matches_real_files(shared_data, name, expected_time):
    acquisition_time = read_acquisition_time(discover_images([shared_data / "formats" / name])[0])
    assert abs(acquisition_time.astimezone() - expected_time).total_seconds() < 5


def test_discover_images_records_base_directory_for_any_input(tmp_path):
    for day in "12":
        (tmp_path / day / "plate").mkdir(parents=True)
        Image.fromarray(GRAY).save(tmp_path / day / "plate" / "a.png")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr(
            zipfile.ZipInfo("c/a.png", (2026, 3, 1, 9, 30, 0)), (tmp_path / "1/plate/a.png").read_bytes()
        )
    for input_paths in [""], ["1/plate/a.png"], ["b.zip"], ["1/plate", "2/plate", "b.zip"]:
        for source in discover_images([tmp_path / path for path in input_paths]):
            full_path = f"{source.base_directory}/{source.name}".removeprefix(tmp_path.as_posix())
            assert full_path in ("/1/plate/a.png", "/2/plate/a.png", "/b.zip/c/a.png")
    assert datetime.fromtimestamp(source.path.stat().st_mtime) == datetime(2026, 3, 1, 9, 30)
