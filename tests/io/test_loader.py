"""An image loads to the same pixels in every encoding."""

import doctest
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from cellqc.core.errors import UnreadableImageError
from cellqc.io import intensity_range, intensity_scaling
from cellqc.io.discovery import discover_images
from cellqc.io.fingerprint import compute_fingerprint
from cellqc.io.image_data import ImageData
from cellqc.io.loader import load_image
from cellqc.io.readers import tiff as tiff_reader
from cellqc.io.source import LoadSettings
from tests.image_loading import load_first_field

RNG = np.random.default_rng(0)
GRAY = RNG.integers(0, 256, (40, 56), dtype=np.uint8)
COLOR = RNG.integers(0, 256, (40, 56, 3), dtype=np.uint8)
RAMP = np.arange(256, dtype=np.uint16) * 257


def create_tiff_writer(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def create_pillow_writer(image, format_name, **options):
    return lambda path: image.save(path, format_name, **options)


def create_png_writer(array):
    return lambda path: path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(array)))


def create_writers(gray):
    gray_16_bit = gray.astype(np.uint16)
    rgb, opaque = np.dstack([gray] * 3), np.full_like(gray, 255)
    return {
        "png": create_png_writer(gray),
        "bmp": create_pillow_writer(Image.fromarray(gray), "BMP"),
        "rgb": create_png_writer(rgb),
        "rgba": create_png_writer(np.dstack([rgb, opaque])),
        "grey and alpha": create_png_writer(np.dstack([gray, opaque])),
        "palette": create_pillow_writer(Image.fromarray(gray).convert("P"), "PNG"),
        "16-bit png": create_png_writer(gray_16_bit * 257),
        "16-bit rgb png": create_png_writer(rgb.astype(np.uint16) << 4),
        "16-bit grey and alpha png": create_png_writer(
            np.dstack([gray_16_bit * 257, opaque.astype(np.uint16) * 257])
        ),
        "8 in 16": create_tiff_writer(gray_16_bit),
        "shifted to 16": create_tiff_writer(gray_16_bit << 8, byteorder=">"),
        "shifted to 12": create_tiff_writer(gray_16_bit << 4, compression="lzw"),
        "scaled to 12": create_tiff_writer(np.rint(gray * (4095 / 255)).astype(np.uint16)),
        "scaled to 14": create_tiff_writer((gray / 255 * 16383 + 1e-6).astype(np.uint16)),
        "12 with an offset": create_tiff_writer((gray_16_bit << 4) + 32768),
        "signed": create_tiff_writer((gray_16_bit.astype(int) * 257 - 32768).astype(np.int16)),
        "32-bit": create_tiff_writer(gray.astype(np.uint32)),
        "float": create_tiff_writer(gray / 255),
        "float counts": create_tiff_writer(gray.astype(np.float32)),
        "length-one axes": create_tiff_writer(gray[None, None]),
        "length-one last axis": create_tiff_writer(gray[..., None]),
        "min-is-white": create_tiff_writer(255 - gray, photometric="miniswhite"),
        "16-bit min-is-white": create_tiff_writer(65535 - gray_16_bit * 257, photometric="miniswhite"),
        "planar rgb": create_tiff_writer(np.stack([gray] * 3), photometric="rgb", planarconfig="separate"),
        "tiff alpha": create_tiff_writer(
            np.dstack([gray, opaque]), photometric="minisblack", extrasamples=["unassalpha"]
        ),
        "green lookup table": create_tiff_writer(gray, colormap=np.stack([0 * RAMP, RAMP, 0 * RAMP])),
        "cmyk": create_pillow_writer(Image.fromarray(rgb).convert("CMYK"), "TIFF"),
        "tiled bigtiff": create_tiff_writer(gray, tile=(16, 16), bigtiff=True, compression="zlib"),
        "ome": create_tiff_writer(gray, ome=True),
        "imagej": create_tiff_writer(gray, imagej=True),
    }


@pytest.mark.parametrize("encoding", create_writers(GRAY))
@pytest.mark.parametrize("pixels", [GRAY, GRAY // 5], ids=["bright", "dim"])
def test_load_image_is_independent_of_encoding(tmp_path, pixels, encoding):
    path = tmp_path / "wrong-extension.jpg"
    create_writers(pixels)[encoding](path)
    (source,) = discover_images([path])
    loaded = load_image(source)
    assert (loaded.kind, loaded.pixels.dtype) == ("grey", np.uint8)
    np.testing.assert_array_equal(loaded.pixels[..., 0], pixels)
    assert compute_fingerprint(loaded) == compute_fingerprint(ImageData.from_array(pixels))


@pytest.mark.parametrize("format_name", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_load_image_orientation_matches_pillow(tmp_path, format_name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(COLOR).save(tmp_path / "turned", format_name, exif=exif)
    with (tmp_path / "turned").open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    np.testing.assert_array_equal(load_first_field(tmp_path / "turned").pixels, expected)


@pytest.mark.parametrize("format_name", ["TIFF", "JPEG"])
def test_load_image_cmyk_matches_pillow(tmp_path, format_name):
    Image.frombytes("CMYK", (56, 40), np.dstack([COLOR, GRAY]).tobytes()).save(tmp_path / "inks", format_name)
    with Image.open(tmp_path / "inks") as image:
        np.testing.assert_allclose(
            load_first_field(tmp_path / "inks").pixels, np.asarray(image.convert("RGB")), atol=1
        )


def test_load_image_keeps_precision_and_fingerprint_of_12_bit_data(tmp_path):
    counts = RNG.integers(100, 4000, (40, 56), dtype=np.uint16)
    hashes = set()
    for stored in (counts, counts << 4, counts + 32768, np.rint(counts * (255 / 4095)).astype(np.uint8)):
        tifffile.imwrite(tmp_path / "deep.tif", stored)
        image = load_first_field(tmp_path / "deep.tif")
        error = 0.5 if stored.dtype == np.uint8 else 1e-3
        np.testing.assert_allclose(image.gray, counts * (255 / 4095), atol=error)
        hashes.add(compute_fingerprint(image))
    assert len(hashes) == 1


def test_compute_fingerprint_distinguishes_faint_images():
    first, second = (ImageData.from_array(RNG.uniform(0.6, 1.4, (8, 8))) for _ in range(2))
    assert compute_fingerprint(first) != compute_fingerprint(second)


@given(
    st.sampled_from(["u1", "u2", "u4", "i1", "i2", "i4", "f2", "f4", "f8"]),
    st.binary(min_size=64, max_size=64),
)
def test_to_working_range_bounds_any_input(dtype, data):
    pixels = intensity_scaling.to_working_range(np.frombuffer(data, dtype).reshape(2, -1))
    assert pixels.dtype in (np.uint8, np.float32)
    assert 0 <= pixels.min() <= pixels.max() <= 255


def test_intensity_scaling_doctests_pass():
    assert doctest.testmod(intensity_scaling) == doctest.testmod(intensity_range) == (0, 1)


@pytest.mark.parametrize("truncate", [False, True])
def test_load_image_projects_slices_and_splits_time_points(tmp_path, truncate):
    sharp = cv2.resize(GRAY, None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST)
    z_stack = np.stack([cv2.GaussianBlur(sharp, (0, 0), 4), sharp, cv2.GaussianBlur(sharp, (0, 0), 2)])
    options = {"imagej": True, "truncate": truncate, "resolution": (2, 2)}
    tifffile.imwrite(
        tmp_path / "a.tif",
        np.stack([z_stack, 255 - z_stack]),
        metadata={"axes": "TZYX", "unit": "um"},
        **options,
    )
    first, second = discover_images([tmp_path])
    assert (first.name, second.name) == ("a.tif [time 1]", "a.tif [time 2]")
    assert load_image(first).pixel_size_um == 0.5
    np.testing.assert_array_equal(load_image(second).gray, 255 - sharp)
    np.testing.assert_array_equal(load_image(first, LoadSettings("max")).gray, z_stack.max(axis=0))
    np.testing.assert_allclose(load_image(first, LoadSettings("mean")).gray, z_stack.mean(axis=0), atol=0.5)


@pytest.mark.parametrize(
    "write_file",
    [
        create_tiff_writer(np.moveaxis(COLOR, 2, 0), imagej=True, metadata={"axes": "CYX"}),
        create_tiff_writer(np.moveaxis(COLOR, 2, 0), photometric="minisblack"),
        create_tiff_writer(COLOR, photometric="minisblack"),
        create_png_writer(COLOR),
    ],
    ids=["channels", "pages", "channels last", "rgb"],
)
def test_load_image_selects_channels_by_number(tmp_path, write_file):
    write_file(tmp_path / "field.tif")
    settings = LoadSettings(nucleus="3", protein="1")
    (source,) = discover_images([tmp_path], settings)
    assert load_image(source, settings).kind == "pair"
    np.testing.assert_array_equal(load_image(source, settings).pixels, COLOR[..., [2, 0]])
    np.testing.assert_array_equal(load_image(source, LoadSettings(protein="2")).gray, COLOR[..., 1])
    with pytest.raises(UnreadableImageError, match="no channel 4"):
        load_image(source, LoadSettings(nucleus="1", protein="4"))


def test_load_image_reads_only_local_planes_of_multi_file_ome(tmp_path):
    fields = RNG.integers(0, 256, (2, 3, 40, 56), dtype=np.uint8)
    planes = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="3"><UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(2)
    )
    for t, field in enumerate(fields):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{t}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
            'Type="uint8" SizeX="56" SizeY="40" SizeC="3" SizeZ="1" SizeT="2" PhysicalSizeX="0.5">'
            f"{planes}</Pixels></Image></OME>"
        )
        options = {"description": xml, "metadata": None, "photometric": "minisblack"}
        tifffile.imwrite(tmp_path / f"t{t}.ome.tif", field, **options)
    images = [load_image(source) for source in discover_images([tmp_path])]
    np.testing.assert_array_equal([image.pixels for image in images], fields.transpose(0, 2, 3, 1))
    assert images[1].pixel_size_um == 0.5


def test_load_image_returns_color_czi_as_rgb(tmp_path):
    from pylibCZIrw.czi import create_czi

    with create_czi(str(tmp_path / "colour.czi")) as czi:
        czi.write(np.ascontiguousarray(COLOR[..., ::-1]))
    np.testing.assert_array_equal(load_first_field(tmp_path / "colour.czi").pixels, COLOR)


def test_open_stacks_reuses_handles_until_file_changes(tmp_path, monkeypatch):
    open_calls, open_stacks = [], tiff_reader.open_stacks
    monkeypatch.setattr(
        tiff_reader, "open_stacks", lambda *arguments: open_calls.append(arguments) or open_stacks(*arguments)
    )
    for count in (100, 120):
        frames = RNG.integers(0, 256, (count, 12, 12), dtype=np.uint8)
        tifffile.imwrite(tmp_path / "film.tif", frames, metadata=None, compression="zlib")
        with ThreadPoolExecutor(4) as executor:
            loaded = [image.gray for image in executor.map(load_image, discover_images([tmp_path]))]
        np.testing.assert_array_equal(loaded, frames)
    assert 2 <= len(open_calls) <= 8
