import numpy as np
import pytest
import tifffile
from PIL import Image

from cellqc.core.errors import InvalidParameterError
from cellqc.demo.synthetic.cells import LOCATIONS, generate_cell_field
from cellqc.io.channels import EACH_FILE
from cellqc.io.discovery import discover_images
from cellqc.io.source import LoadSettings
from cellqc.services.inputs.channel_roles import preview_channels, preview_pairing

FIELD = generate_cell_field(LOCATIONS, 0, (168, 252))
NUCLEAR_PIXELS, PROTEIN_PIXELS = FIELD.nuclear_stain, FIELD.protein_stain


def discover_channel_files(directory):
    return discover_images([directory], LoadSettings(protein=EACH_FILE))


def find_matching_selectors(previews, *expected_channels):
    """Return, for each of `expected_channels`, the selector of the preview that correlates best with it."""

    def compute_correlation(preview, expected_pixels):
        preview_pixels = np.asarray(
            Image.fromarray(preview.pixels).convert("L").resize(expected_pixels.shape[::-1])
        )
        return np.corrcoef(preview_pixels.ravel(), expected_pixels.ravel())[0, 1]

    return [
        max(previews, key=lambda preview: compute_correlation(preview, expected_pixels)).selector
        for expected_pixels in expected_channels
    ]


def assert_nuclei_are_magenta(pairing):
    preview_pixels = np.asarray(Image.fromarray(pairing.pixels).resize(NUCLEAR_PIXELS.shape[::-1]))
    assert np.corrcoef(preview_pixels[..., 2].ravel(), NUCLEAR_PIXELS.ravel())[0, 1] > 0.8
    assert pairing.cell_count == len(FIELD.locations)


@pytest.mark.parametrize(
    ("nucleus", "protein"),
    [
        ("Channel2-01-A-01.tif", "Channel1-01-A-01.tif"),
        ("plate_D03f00d0.tif", "plate_D03f00d1.tif"),
        ("plate_B02_s1_w1.tif", "plate_B02_s1_w2.tif"),
        ("field_ch00.png", "field_ch01.png"),
        ("field_DAPI.png", "field_GFP.png"),
    ],
)
def test_preview_pairing_assigns_roles_selected_from_previews(nucleus, protein, tmp_path):
    Image.fromarray(NUCLEAR_PIXELS).save(tmp_path / nucleus)
    Image.fromarray(PROTEIN_PIXELS).save(tmp_path / protein)
    sources = discover_channel_files(tmp_path)
    pairing = preview_pairing(
        sources, *find_matching_selectors(preview_channels(sources), NUCLEAR_PIXELS, PROTEIN_PIXELS)
    )
    assert (pairing.name, pairing.pair_count, pairing.problems) == (protein, 1, [])
    assert_nuclei_are_magenta(pairing)


@pytest.mark.parametrize("file_layout", ["channels", "pages", "colours"])
def test_preview_channels_lists_channels_within_file(file_layout, tmp_path):
    path = tmp_path / "field.tif"
    if file_layout == "channels":
        tifffile.imwrite(
            path, np.stack([PROTEIN_PIXELS, NUCLEAR_PIXELS]), imagej=True, metadata={"axes": "CYX"}
        )
    elif file_layout == "pages":
        Image.fromarray(PROTEIN_PIXELS).save(
            path, save_all=True, append_images=[Image.fromarray(NUCLEAR_PIXELS)]
        )
    else:
        Image.fromarray(np.dstack([0 * NUCLEAR_PIXELS, PROTEIN_PIXELS, NUCLEAR_PIXELS])).save(path)
    sources = discover_channel_files(tmp_path)
    previews = [preview for preview in preview_channels(sources) if preview.pixels.any()]
    assert_nuclei_are_magenta(
        preview_pairing(sources, *find_matching_selectors(previews, NUCLEAR_PIXELS, PROTEIN_PIXELS))
    )


def test_preview_pairing_matches_substrings_and_reports_missing_partner(tmp_path):
    for name, pixels in {
        "1-hoe.png": NUCLEAR_PIXELS,
        "1-h2ax.png": PROTEIN_PIXELS,
        "2-h2ax.png": PROTEIN_PIXELS,
    }.items():
        Image.fromarray(pixels).save(tmp_path / name)
    sources = discover_channel_files(tmp_path)
    assert [preview.selector for preview in preview_channels(sources)] == [""] * 3
    pairing = preview_pairing(sources, "hoe", "h2ax")
    assert_nuclei_are_magenta(pairing)
    assert len(pairing.problems) == 1 and pairing.problems[0].startswith("2-h2ax.png")
    for selectors, message in {
        ("dapi", "h2ax"): "No field",
        ("hoe", "hoe"): "same",
        ("1", "2"): "one channel",
    }.items():
        with pytest.raises(InvalidParameterError, match=message):
            preview_pairing(sources, *selectors)
