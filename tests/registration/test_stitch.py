import csv
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

from cellqc.cli import app
from cellqc.core.errors import (
    InvalidOutputError,
    InvalidParameterError,
    LimitExceededError,
    UnreadableImageError,
)
from cellqc.io.discovery import discover_images
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS
from cellqc.io.stage_position import read_stage_position
from cellqc.registration import mosaic
from cellqc.services.stitching.files import stitch_files
from tests.registration.scenes import HEIGHT, WIDTH, crop_field, make_scene

SCENE = make_scene(0)
pytestmark = pytest.mark.usefixtures("workspace_path")


def write_fields(directory, names=("one.png", "two.png")):
    for index, name in enumerate(names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(crop_field(SCENE, 150 * index, 20 * index)).save(directory / name)
    return directory


def test_stitch_command_writes_a_row_for_every_input(tmp_path):
    images, output_directory = write_fields(tmp_path / "images"), tmp_path / "out"
    (images / "twin.png").write_bytes((images / "one.png").read_bytes())
    (images / "broken.png").write_bytes(b"truncated")
    Image.fromarray(crop_field(make_scene(1), 0, 0)).save(images / "lone.png")
    # The second run replaces the outputs of the first.
    for _ in range(2):
        result = CliRunner().invoke(app, ["stitch", str(images), "--out", str(output_directory)])
        assert result.exit_code == 0, result.exception
    rows = {
        row["file"]: row
        for row in csv.DictReader((output_directory / "tiles.csv").read_text("utf-8-sig").splitlines())
    }
    assert {name: (row["mosaic"], row["x"], row["y"], row["repeat"]) for name, row in rows.items()} == {
        "broken.png": ("", "", "", "False"),
        "lone.png": ("", "", "", "False"),
        "one.png": ("mosaic-001.ome.tif", "0", "0", "False"),
        "twin.png": ("mosaic-001.ome.tif", "0", "0", "True"),
        "two.png": ("mosaic-001.ome.tif", "150", "20", "False"),
    }
    assert [name for name, row in rows.items() if row["reason"]] == ["broken.png"]
    with Image.open(output_directory / "mosaic-001.ome.tif") as image:
        pixels = np.array(image)
    assert pixels.shape == (212, 406) and not pixels[:20, 256:].any()
    assert np.abs(pixels - SCENE[:212, :406])[20:192].mean() < 1.5


@pytest.mark.parametrize("axes, dtype", [("CYX", np.uint16), ("YXS", np.uint8), ("CYX", np.float32)])
def test_stitch_keeps_pixel_type_channels_and_pixel_size(tmp_path, axes, dtype):
    gain = 1 if dtype == np.uint8 else 16
    scene = np.dstack([gain * SCENE[:HEIGHT, :406] * factor for factor in (1, 0.5, 0.8)]).astype(dtype)
    metadata = {"axes": axes, "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    paths = [tmp_path / "left.ome.tif", tmp_path / "right.ome.tif"]
    for path, pixels in zip(paths, (scene[:, :WIDTH], scene[:, 150:]), strict=True):
        is_rgb = axes == "YXS"
        pixels = pixels if is_rgb else np.moveaxis(pixels, 2, 0)
        tifffile.imwrite(path, pixels, photometric="rgb" if is_rgb else "minisblack", metadata=metadata)
    stitch_files(paths, tmp_path / "out", flatten=False)
    # Pillow reads the file independently of the library that wrote it.
    with Image.open(tmp_path / "out" / "mosaic-001.ome.tif") as image:
        header = ElementTree.fromstring(image.tag_v2[270]).find(".//{*}Pixels").attrib
        pixels = np.dstack([image.seek(page) or np.array(image) for page in range(image.n_frames)])
    assert (float(header["PhysicalSizeX"]), header["SizeC"]) == (0.25, "3")
    assert pixels.dtype == dtype and np.allclose(pixels, scene, rtol=1e-5)


def test_stitch_converts_mixed_formats_and_scales(tmp_path):
    images = write_fields(tmp_path / "images")
    Image.fromarray(crop_field(SCENE, 150, 20).astype(np.uint16) * 257).save(images / "two.png")
    stitch_files(images, tmp_path / "out", scale=0.5)
    pixels = tifffile.imread(tmp_path / "out" / "mosaic-001.ome.tif")
    assert (pixels.shape, pixels.dtype) == ((106, 203), np.uint8)
    assert pixels[10:96].mean() == pytest.approx(110, abs=2)


def test_stitch_leaves_out_scale_bars(tmp_path):
    for x in 0, 150:
        pixels = crop_field(SCENE, x, 0)
        pixels[170:175, 160:240] = 255
        Image.fromarray(pixels).save(tmp_path / f"{x}.png")
    stitch_files(list(tmp_path.glob("*.png")), tmp_path / "out")
    pixels = tifffile.imread(tmp_path / "out" / "mosaic-001.ome.tif")
    assert pixels.max() < 220 and np.abs(pixels - SCENE[:HEIGHT, :406])[170:175, 160:240].mean() < 2


@pytest.mark.parametrize(
    "names, expected",
    [
        (("f01.png", "f02.png"), True),
        (("first/a.png", "second/b.png"), True),
        (("20240325_143000.png", "20240325_143200.png"), True),
        (("20240325_143000.png", "20240326_143000.png"), False),
        (("day2/a.png", "day3/a.png"), False),
        (("B02_s1.png", "B03_s1.png"), False),
        (("B02_s1.png", "B02_s2.png"), True),
    ],
)
def test_stitch_joins_only_within_a_well_and_time_point(tmp_path, names, expected):
    assert [bool(row["mosaic"]) for row in stitch_files(write_fields(tmp_path / "images", names))] == [
        expected
    ] * 2


def test_stitch_places_ome_tiles_by_stage_position(tmp_path):
    with tifffile.TiffWriter(tmp_path / "scan.ome.tif") as writer:
        for x in WIDTH, 0:
            plane = {"PositionX": x / 2000, "PositionXUnit": "mm", "PositionY": 7.0}
            metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Plane": plane}
            writer.write(crop_field(SCENE, x, 0), metadata=metadata)
    assert [(row["x"], row["y"]) for row in stitch_files(tmp_path / "scan.ome.tif")] == [(WIDTH, 0), (0, 0)]


def test_stitch_places_celigo_tiles_within_each_scan(tmp_path):
    names = [
        f"35_Scan_2-11-2020-11-{minute}-54-AM_Well_{well}_Xmm{x}_Ymm-4.964_Ch1_1um.png"
        for minute, well in ((10, "A1"), (10, "A2"), (40, "A1"))
        for x in (-0.1, 0.158)
    ]
    for seed, name in enumerate(names):
        Image.fromarray(crop_field(make_scene(seed), 0, 0)).save(tmp_path / name)
    rows = stitch_files([tmp_path / name for name in names])
    assert [row["x"] for row in rows] == [0, WIDTH] * 3 and len({row["mosaic"] for row in rows}) == 3


@pytest.mark.parametrize("name", ["nd2_yeast.nd2", "czi_two_scenes.czi"])
def test_read_stage_position_reads_vendor_formats(shared_data, name):
    pytest.importorskip("pylibCZIrw" if name.endswith("czi") else "nd2")
    positions = [
        read_stage_position(source, DEFAULT_LOAD_SETTINGS)
        for source in discover_images([shared_data / "formats" / name])
    ]
    assert all(positions) and len(set(positions)) == len(positions)


def test_stitch_joins_real_fields_by_colony(shared_data):
    paths = sorted((shared_data / "mamaeva-h9" / "images").glob("9[236][A-Z]x40*"))
    pairs = {(row["file"][:2], row["mosaic"]) for row in stitch_files(paths)}
    assert len(pairs) == len({name for _, name in pairs if name}) == 3


def test_stitch_applies_constraints(tmp_path):
    images = write_fields(tmp_path / "images", ("a.png", "b.png", "c.png"))
    assert [row["x"] for row in stitch_files(images, detach=["a.png"])] == [None, 0, 150]
    assert [row["x"] for row in stitch_files(images, detach=["b.png"], attach=[("b.png", "a.png")])] == [
        0,
        150,
        None,
    ]
    with pytest.raises(InvalidParameterError, match="d.png"):
        stitch_files(images, detach=["d.png"])


@pytest.mark.parametrize("name", ["tiles.csv", "mosaic-001.ome.tif"])
def test_stitch_never_overwrites_a_users_file(tmp_path, name):
    (path := tmp_path / "out" / name).parent.mkdir()
    path.write_text("tile,x,y\n1,0,0\n") if name == "tiles.csv" else tifffile.imwrite(path, SCENE)
    content = path.read_bytes()
    with pytest.raises(InvalidOutputError):
        stitch_files(write_fields(tmp_path / "images"), path.parent)
    assert path.read_bytes() == content and list(path.parent.iterdir()) == [path]


def test_stitch_rejects_bad_input_before_writing(tmp_path, monkeypatch):
    images = write_fields(tmp_path / "images")
    with pytest.raises(InvalidParameterError, match="outside"):
        stitch_files(images, images / "out")
    with pytest.raises(InvalidParameterError, match="scale"):
        stitch_files(images, tmp_path / "out", scale=0)
    with pytest.raises(UnreadableImageError, match="not found"):
        stitch_files(tmp_path / "missing.png")
    monkeypatch.setattr(mosaic, "MAX_BLENDED_VALUES", 50_000)
    with pytest.raises(LimitExceededError, match="406 x 212"):
        stitch_files(images, tmp_path / "out")
    assert not (tmp_path / "out").exists()
