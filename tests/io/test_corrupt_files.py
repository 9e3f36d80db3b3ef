"""Corrupt and oversized files are rejected with a reason, and never partially read."""

import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from PIL import Image

from cellqc.core.errors import LimitExceededError, UnreadableImageError
from cellqc.io.discovery import discover_images
from cellqc.io.loader import load_image
from tests.image_loading import load_first_field

PIXELS = np.random.default_rng(1).integers(0, 256, (3, 48, 64), dtype=np.uint8)


def encode_image(encoding):
    file = io.BytesIO()
    if encoding in ("PNG", "JPEG", "BMP"):
        Image.fromarray(np.dstack(PIXELS)).save(file, encoding)
    elif encoding == "progressive JPEG":
        Image.fromarray(PIXELS[0]).save(file, "JPEG", progressive=True)
    elif encoding == "16-bit PNG":
        Image.fromarray(PIXELS[0].astype(np.uint16) * 201).save(file, "PNG")
    else:
        options = {
            "pages": {"photometric": "minisblack", "metadata": None},
            "compressed pages": {"photometric": "minisblack", "metadata": None, "compression": "lzw"},
            "JPEG TIFF": {"photometric": "minisblack", "compression": "jpeg"},
            "ImageJ": {"imagej": True, "metadata": {"axes": "ZYX"}},
            "OME": {"ome": True, "metadata": {"axes": "ZYX"}},
        }
        tifffile.imwrite(file, PIXELS, **options[encoding])
    return file.getvalue()


ENCODINGS = [
    "PNG",
    "JPEG",
    "BMP",
    "progressive JPEG",
    "16-bit PNG",
    "pages",
    "compressed pages",
    "JPEG TIFF",
    "ImageJ",
    "OME",
]


def write_and_load(path, data):
    path.write_bytes(data)
    return [load_image(source).pixels for source in discover_images([path])]


def assert_complete_or_rejected(path, expected, data):
    with suppress(UnreadableImageError):
        np.testing.assert_array_equal(write_and_load(path, data), expected, f"{len(data)} bytes")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_load_image_never_returns_part_of_truncated_file(tmp_path, encoding):
    data = encode_image(encoding)
    expected = write_and_load(tmp_path / "whole.png", data)
    for length in np.linspace(0, len(data) - 1, 40, dtype=int):
        assert_complete_or_rejected(tmp_path / "cut.png", expected, data[:length])


@pytest.mark.parametrize("encoding", ["PNG", "JPEG", "progressive JPEG", "16-bit PNG"])
def test_load_image_rejects_zero_padded_partial_copy(tmp_path, encoding):
    data = encode_image(encoding)
    with pytest.raises(UnreadableImageError):
        write_and_load(tmp_path / "copying.png", data[: len(data) * 2 // 3].ljust(len(data), b"\0"))


@pytest.mark.parametrize("fraction", [0.3, 0.5, 0.7])
def test_load_image_rejects_jpeg_with_early_end_marker(tmp_path, fraction):
    data = encode_image("JPEG")
    with pytest.raises(UnreadableImageError):
        write_and_load(tmp_path / "closed.jpg", data[: int(len(data) * fraction)] + b"\xff\xd9")


@pytest.mark.parametrize(
    "name",
    [
        "czi_time_z.czi",
        "nd2_cluster.nd2",
        "lif_tiles_time_z.lif",
        "181003_multi_pos_time_course_1_MMStack.ome.tif",
    ],
)
def test_load_image_never_returns_part_of_truncated_microscope_file(tmp_path, shared_data, name):
    data = (shared_data / "formats" / name).read_bytes()
    expected = write_and_load(tmp_path / name, data)
    for length in np.linspace(20, len(data) - 1, 12, dtype=int):
        assert_complete_or_rejected(tmp_path / name, expected, data[:length])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_load_image_raises_only_cellqc_errors_on_corrupt_headers(tmp_path, encoding):
    rng = np.random.default_rng(2)
    rejection_count = 0
    for _ in range(40):
        data = np.frombuffer(encode_image(encoding), np.uint8).copy()
        data[rng.integers(0, 200, 3)] = rng.integers(0, 256, 3)
        try:
            assert all(
                0 <= pixels.min() <= pixels.max() <= 255
                for pixels in write_and_load(tmp_path / "a.png", data)
            )
        except (UnreadableImageError, LimitExceededError):
            rejection_count += 1
    assert rejection_count


def test_load_image_rejects_pixel_count_from_header(tmp_path):
    data = bytearray(encode_image("PNG"))
    data[16:24] = struct.pack(">II", 50_000, 50_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(LimitExceededError, match="2,500,000,000 pixels"):
        load_first_field(tmp_path / "huge.png")


def test_discover_images_rejects_plane_count_from_header(tmp_path):
    tifffile.imwrite(tmp_path / "long.tif", np.zeros((300_000, 2, 9), np.uint8), truncate=True)
    (source,) = discover_images([tmp_path])
    assert source.problem == "unreadable" and "300,000 planes" in source.reason
