"""The readers return exactly the planes, tiles and channels that a file contains."""

import struct
import sys
from itertools import permutations

import cv2
import numpy as np
import pytest
import tifffile

from cellqc.core.errors import ImageReaderError, UnreadableImageError
from cellqc.io.discovery import discover_images
from cellqc.io.loader import load_image
from cellqc.io.readers import tiff as tiff_reader
from cellqc.io.source import FIRST_READER_VERSION, LoadSettings, split_plane_suffix
from tests.image_loading import load_first_field

PLANES = np.random.default_rng(0).integers(1, 256, (6, 40, 56), dtype=np.uint8)
A, B, C, D = PLANES[:4]


def assert_fields(directory, expected, **settings):
    load_settings = LoadSettings(**settings)
    pixels_by_title = {
        split_plane_suffix(source.name)[1]: load_image(source, load_settings).pixels.squeeze()
        for source in discover_images([directory], load_settings)
    }
    assert list(pixels_by_title) == list(expected)
    for title, pixels in expected.items():
        np.testing.assert_allclose(pixels_by_title[title], pixels, atol=1e-3)


def write_czi(directory, *tiles):
    with pytest.importorskip("pylibCZIrw.czi").create_czi(str(directory / "a.czi")) as czi:
        for pixels, options in tiles:
            czi.write(np.ascontiguousarray(pixels), **options)


def test_czi_reader_omits_unacquired_planes(tmp_path):
    write_czi(
        tmp_path,
        (A, {"plane": {"T": 2}, "scene": 1}),
        (B, {"plane": {"T": 4}, "scene": 1, "location": (7, 9)}),
        (C, {"plane": {"T": 2}, "scene": 5, "location": (500, 0)}),
    )
    assert_fields(tmp_path, {"scene 1, time 3": A, "scene 1, time 5": B, "scene 2, time 3": C})


def test_czi_reader_keeps_channel_numbers_and_slices(tmp_path):
    planes = [{"C": 1, "Z": 4}, {"C": 1, "Z": 6}, {"C": 3, "Z": 4}]
    write_czi(tmp_path, *((pixels, {"plane": plane}) for pixels, plane in zip(PLANES, planes, strict=False)))
    assert_fields(tmp_path, {"": C}, depth="mean", protein="3")
    assert_fields(tmp_path, {"": np.rint(A / 2 + B / 2)}, depth="mean", protein="1")
    with pytest.raises(UnreadableImageError):
        assert_fields(tmp_path, {}, protein="2")


def test_czi_reader_supports_mixed_channel_types(tmp_path):
    pixels_16_bit = B.astype("u2") * 200 + 7
    write_czi(tmp_path, (np.dstack([A] * 3), {"plane": {"C": 0}}), (pixels_16_bit, {"plane": {"C": 1}}))
    assert_fields(tmp_path, {"": np.dstack([A, pixels_16_bit / 257])}, nucleus="1", protein="2")


def test_czi_reader_splits_mosaic_only_if_tiles_are_missing(tmp_path):
    tiles = [(A, (0, 0)), (B, (56, 0)), (C, (0, 40)), (D, (56, 40))]
    for count in 3, 4:
        (tmp_path / str(count)).mkdir()
        write_czi(
            tmp_path / str(count), *((pixels, {"location": location}) for pixels, location in tiles[:count])
        )
    assert_fields(tmp_path / "4", {"": np.block([[A, B], [C, D]])})
    assert_fields(tmp_path / "3", {"tile 1": A, "tile 2": B, "tile 3": C})
    assert_fields(tmp_path / "3", {"": np.block([[A, B], [C, 0 * D]])}, reader_version=FIRST_READER_VERSION)


def write_lif(directory, data, axes, channels=((0, 8, 0),)):
    """`axes` maps a dimension's id to its size and stride. A channel is its offset, bit depth and color
    tag.
    """
    channel_elements = [
        f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{bits}" BytesInc="{offset}"/>'
        for offset, bits, tag in channels
    ]
    dimension_elements = [
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Length="{(count - 1) * 5e-7}" '
        f'Unit="m" BytesInc="{stride}"/>'
        for axis, (count, stride) in axes.items()
    ]
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Data><Experiment/></Data><Children>'
        f'<Element Name="b"><Data><Image><ImageDescription><Channels>{"".join(channel_elements)}</Channels>'
        f"<Dimensions>{''.join(dimension_elements)}</Dimensions></ImageDescription></Image></Data>"
        f'<Memory Size="{len(data)}" MemoryBlockID="M"/></Element></Children></Element></LMSDataContainerHeader>'
    )
    header = struct.pack("<IIBI", 112, 2 * len(xml) + 5, 42, len(xml)) + xml.encode("utf-16-le")
    (directory / "a.lif").write_bytes(
        header + struct.pack("<IIBQBI", 112, 16, 42, len(data), 42, 1) + b"M\0" + data
    )


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_lif_reader_supports_any_axis_order(tmp_path, order):
    stored = np.ascontiguousarray(PLANES.transpose(order))
    axes = {
        3 - axis: (stored.shape[position], stored.strides[position]) for position, axis in enumerate(order)
    }
    write_lif(tmp_path, stored.tobytes(), axes)
    assert_fields(tmp_path, {"": PLANES.max(axis=0)}, depth="max")
    assert load_first_field(tmp_path / "a.lif").pixel_size_um == pytest.approx(0.5)


def test_lif_reader_supports_color_mixed_depths_and_aborted_runs(tmp_path):
    write_lif(
        tmp_path,
        np.dstack([A, B, C]).tobytes(),
        {1: (56, 3), 2: (40, 168)},
        [(n, 8, 3 - n) for n in range(3)],
    )
    assert_fields(tmp_path, {"": np.dstack([C, B, A])})
    pixels_16_bit = np.stack([A, B]).astype("<u2") * 4 + 1
    write_lif(
        tmp_path, pixels_16_bit.tobytes(), {1: (56, 2), 2: (40, 112)}, [(0, 12, 0), (2 * A.size, 16, 0)]
    )
    assert_fields(tmp_path, {"": np.dstack([pixels_16_bit[0] * (255 / 4095), pixels_16_bit[1] / 257])})
    write_lif(tmp_path, PLANES[:2].tobytes(), {1: (56, 1), 2: (40, 56), 4: (5, A.size)})
    assert_fields(tmp_path, {"time 1": A, "time 2": B})


@pytest.mark.parametrize(("kind", "spacing_key"), [("imagej", "spacing"), ("ome", "PhysicalSizeZ")])
def test_discover_images_splits_or_reports_ambiguous_slices(tmp_path, kind, spacing_key):
    def write_and_get_note(planes, **metadata):
        tifffile.imwrite(
            tmp_path / "a.tif", np.stack(planes), metadata={"axes": "ZYX"} | metadata, **{kind: True}
        )
        return discover_images([tmp_path])[0].note

    slices_by_title = {"slice 1": A, "slice 2": B, "slice 3": C}
    assert not write_and_get_note([A, B, C])
    assert_fields(tmp_path, slices_by_title)
    assert len(discover_images([tmp_path], LoadSettings(reader_version=FIRST_READER_VERSION))) == 1
    assert not write_and_get_note([A, B, C], **{spacing_key: 2})
    assert len(discover_images([tmp_path])) == 1
    assert_fields(tmp_path, slices_by_title, depth="each")
    assert write_and_get_note([cv2.GaussianBlur(A, (0, 0), 2), A, cv2.GaussianBlur(A, (0, 0), 1)])
    assert_fields(tmp_path, {"": A})
    assert write_and_get_note([B // 32, C // 32, A])
    assert_fields(tmp_path, {"": A})


@pytest.mark.parametrize(
    ("pattern", "channels", "selectors"),
    [
        ("img_channel{}_position000_time000000000_z000.tif", ("000", "001"), ("1", "2")),
        ("img_000000000_{}_000.tif", ("405nm", "488nm"), ("405", "488")),
    ],
)
def test_discover_images_pairs_micro_manager_channels(tmp_path, pattern, channels, selectors):
    for channel, pixels in zip(channels, (A, B), strict=True):
        tifffile.imwrite(tmp_path / pattern.format(channel), pixels)
    assert [source.problem for source in discover_images([tmp_path])] == ["skipped"] * 2
    assert_fields(tmp_path, {"": np.dstack([A, B])}, nucleus=selectors[0], protein=selectors[1])


def test_open_stacks_distinguishes_unsupported_from_corrupt_files(tmp_path, monkeypatch):
    (tmp_path / "old.nd2").write_bytes(b"\0\0\0\x0cjP  \r\n\x87\n" + bytes(99))
    write_lif(tmp_path, A.tobytes(), {1: (56, 1), 3: (40, 56)})
    side_view, legacy = discover_images([tmp_path])
    assert "XZ" in side_view.reason and "legacy ND2" in legacy.reason

    tifffile.imwrite(tmp_path / "a.tif", A)
    for faulty_reader in lambda *_: None.missing, lambda *_: None:
        monkeypatch.setattr(tiff_reader, "_read_page", faulty_reader)
        with pytest.raises(ImageReaderError):
            load_first_field(tmp_path / "a.tif")
    monkeypatch.setitem(sys.modules, "cellqc.io.readers.leica", None)
    with pytest.raises(ImageReaderError):
        load_first_field(tmp_path / "a.lif")
