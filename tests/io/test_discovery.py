import io
import os
import zipfile

import numpy as np
import pytest
from PIL import Image

from cellqc.core.errors import InvalidParameterError
from cellqc.io import limits
from cellqc.io.discovery import discover_images
from cellqc.io.loader import load_image
from cellqc.io.source import LoadSettings


def encode_png(value=0):
    file = io.BytesIO()
    Image.fromarray(np.full((4, 4), value, np.uint8)).save(file, "PNG")
    return file.getvalue()


def write_images(root, names):
    for value, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encode_png(value))
    return root


def encode_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return file.getvalue()


def get_problems_by_name(sources):
    return {source.name: source.problem for source in sources}


def test_discover_images_lists_all_but_hidden_and_system_files(tmp_path):
    write_images(
        tmp_path, ["b/im10.png", "b/im2.png", "no-extension", "._im.png", "__MACOSX/b/im.png", "Thumbs.db"]
    )
    (tmp_path / "notes.txt").write_text("BMP files are elsewhere")
    (tmp_path / "empty.tif").touch()
    (tmp_path / "labels.xlsx").write_bytes(encode_zip([("xl/media/logo.png", encode_png())]))
    (tmp_path / "broken.zip").write_bytes(encode_zip([("a.png", encode_png())])[:50])
    assert list(get_problems_by_name(discover_images([tmp_path])).items()) == [
        ("b/im2.png", None),
        ("b/im10.png", None),
        ("broken.zip", "unreadable"),
        ("empty.tif", "unreadable"),
        ("labels.xlsx", "skipped"),
        ("no-extension", None),
        ("notes.txt", "skipped"),
    ]
    assert "not found" in discover_images([tmp_path / "gone"])[0].reason


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_discover_images_terminates_on_link_cycles_and_pipes(tmp_path):
    write_images(tmp_path, ["a/x.png"])
    (tmp_path / "a" / "again").symlink_to(tmp_path)
    (tmp_path / "self.png").symlink_to(tmp_path / "self.png")
    os.mkfifo(tmp_path / "pipe.png")
    assert get_problems_by_name(discover_images([tmp_path])) == {
        "a/x.png": None,
        "pipe.png": "skipped",
        "self.png": "unreadable",
    }


def test_discover_images_disambiguates_equal_names(tmp_path):
    write_images(tmp_path, ["a/x.png", "b/x.png", "b/y.png"])
    files = [tmp_path / name for name in ("a/x.png", "b/x.png", "b/y.png", "a/../b/y.png")]
    assert list(get_problems_by_name(discover_images(files))) == ["a/x.png", "b/x.png", "y.png"]
    assert list(get_problems_by_name(discover_images([tmp_path / "a", tmp_path / "b", files[0]]))) == [
        "a/x.png",
        "b/x.png",
        "b/y.png",
    ]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_discover_images_extracts_members_separately_within_directory(tmp_path):
    names = [
        "../../up.png",
        "/root.png",
        "good\\win.png",
        "same.png",
        "same.png",
        "SAME.png",
        "__MACOSX/._same.png",
    ]
    nested_zip = encode_zip([("deep.png", encode_png(9))])
    (tmp_path / "in.zip").write_bytes(
        encode_zip(
            [*((name, encode_png(index)) for index, name in enumerate(names)), ("more.zip", nested_zip)]
        )
    )
    sources = discover_images([tmp_path / "in.zip"], extraction_directory=tmp_path / "out")
    assert {source.name: load_image(source).gray[0, 0] for source in sources} == {
        "up.png": 0,
        "root.png": 1,
        "good/win.png": 2,
        "same.png": 3,
        "same (2).png": 4,
        "SAME.png": 5,
        "more.zip/deep.png": 9,
    }
    assert all(source.path.resolve().is_relative_to(tmp_path / "out") for source in sources)
    assert discover_images([tmp_path / "in.zip"], extraction_directory=tmp_path / "out") == sources


def test_discover_images_continues_after_corrupt_member(tmp_path):
    data = bytearray(encode_zip([("a.png", encode_png()), ("b.png", encode_png())]))
    data[45] ^= 0xFF
    (tmp_path / "in.zip").write_bytes(data)
    assert get_problems_by_name(discover_images([tmp_path / "in.zip"])) == {
        "a.png": "unreadable",
        "b.png": None,
    }


def test_discover_images_checks_zip_limits_before_extraction(tmp_path, monkeypatch):
    data = encode_png()
    for _ in range(limits.MAX_ZIP_DEPTH + 1):
        data = encode_zip([("inner.zip", data)])
    (tmp_path / "nested.zip").write_bytes(data)
    assert "zips in zips" in discover_images([tmp_path / "nested.zip"])[0].reason

    monkeypatch.setattr(limits, "ZIP_RATIO_EXEMPT_BYTES", 1000)
    (tmp_path / "zeros.zip").write_bytes(encode_zip([("a.tif", bytes(2_000_000))]))
    assert (
        "when unpacked"
        in discover_images([tmp_path / "zeros.zip"], extraction_directory=tmp_path / "out")[0].reason
    )
    assert not (tmp_path / "out").exists()


GUIDS = "E75611A2-A874-4065-BDAC-EE2467105EEB", "1D0611A2-A874-4065-BDAC-EE2467105EE1"
# The nucleus file, the protein file, and the substrings that select them. `{}` is the field.
CHANNEL_FILES = [
    ("Channel1-0{}-A-01.tif", "Channel2-0{}-A-01.tif", "channel1", "CHANNEL2"),
    ("Channel 1-0{}.tif", "Channel 2-0{}.tif", "Channel 1-*", "Channel 2-*"),
    ("AS_D{}3f00d0.tif", "AS_D{}3f00d1.tif", "d0", "d1"),
    ("field{}1_d0.tif", "field{}1_d1.png", "d0", "d1"),
    ("field{}_w1.tif", "field{}_w2.tif", "_w1", "_w2"),
    (f"val_B02_s{{}}_w1{GUIDS[0]}.tif", f"val_B02_s{{}}_w2{GUIDS[1]}.tif", "w1", "w2"),
    ("cells{}_w1DAPI.TIF", "cells{}_w2GFP.TIF", "w1", "w2"),
    ("r02c04f0{}p01-ch1sk1fk1fl1.tiff", "r02c04f0{}p01-ch2sk1fk1fl1.tiff", "ch1", "ch2"),
    ("A1_01_1_{}_DAPI_001.tif", "A1_01_2_{}_GFP_001.tif", "DAPI", "GFP"),
    ("dapi_gfp/{}_dapi.tif", "dapi_gfp/{}_gfp.tif", "dapi", "gfp"),
    ("DAPI/{}.tif", "GFP/{}.tif", "DAPI", "GFP"),
]


@pytest.mark.parametrize(("nucleus", "protein", "nucleus_selector", "protein_selector"), CHANNEL_FILES)
def test_discover_images_pairs_or_skips_channel_files(
    tmp_path, nucleus, protein, nucleus_selector, protein_selector
):
    write_images(tmp_path, [name.format(field) for field in range(2) for name in (nucleus, protein)])
    assert all(source.problem and "--nucleus" in source.reason for source in discover_images([tmp_path]))
    assert not any(get_problems_by_name(discover_images([tmp_path], LoadSettings(protein="each"))).values())
    single_channel_sources = discover_images([tmp_path], LoadSettings(protein=protein_selector))
    assert [source.name for source in single_channel_sources if not source.problem] == [
        protein.format(0),
        protein.format(1),
    ]

    (tmp_path / nucleus.format(2)).write_bytes(encode_png())
    numeric_settings = [] if nucleus_selector.lower() == "dapi" else [LoadSettings(nucleus="1", protein="2")]
    for settings in [LoadSettings(nucleus=nucleus_selector, protein=protein_selector), *numeric_settings]:
        sources = discover_images([tmp_path], settings)
        assert get_problems_by_name(sources) == {
            protein.format(0): None,
            protein.format(1): None,
            nucleus.format(2): "unreadable",
        }
        assert [
            load_image(source, settings).pixels[0, 0].tolist() for source in sources if not source.problem
        ] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    "names",
    [
        ["colony1_d1.png", "colony1_d2.png", "colony1_d3.png"],
        [f"colony_d{day}.png" for day in range(8)],
        [f"plate_w{well}.png" for well in range(1, 7)],
        ["batch1_a.png", "batch2_a.png", "patch1.png", "patch2.png"],
        ["red/1.png", "green/1.png"],
        ["x_A01f00d4.png", "x_A01f01d4.png"],
    ],
)
def test_discover_images_does_not_treat_days_wells_or_classes_as_channels(tmp_path, names):
    assert not any(get_problems_by_name(discover_images([write_images(tmp_path, names)])).values())


def test_discover_images_prefers_phase_contrast_channel(tmp_path):
    write_images(tmp_path, ["phase/V_B2_1.png", "red/V_B2_1.png"])
    assert get_problems_by_name(discover_images([tmp_path])) == {
        "phase/V_B2_1.png": None,
        "red/V_B2_1.png": "skipped",
    }


@pytest.mark.parametrize(("nucleus", "protein"), [("1", "1"), ("0", "1"), ("1", "gfp")])
def test_discover_images_rejects_invalid_channel_selectors(tmp_path, nucleus, protein):
    with pytest.raises(InvalidParameterError):
        discover_images([tmp_path], LoadSettings(nucleus=nucleus, protein=protein))
