"""The texture descriptors, called through the registry."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellqc import registry
from cellqc.core.errors import InvalidParameterError, UnusableImageError
from cellqc.features.matrix import compute_block_slices, run_descriptor
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, Region
from cellqc.registry import Part, texture

# (member count, length of the first member)
EXPECTED_SIZES = {
    "lbp": (1, 302), "lbp-ri": (1, 28), "ltp": (1, 604), "ltp-ri": (1, 56), "lbp-hf": (1, 176), "clbp": (1, 848),
    "dense": (1, 604), "dense-ri": (1, 56), "ntlbp": (1, 52), "lcp": (1, 370), "lcp-u2": (1, 4636),
    "coalbp": (1, 3072), "riclbp": (1, 408), "wld": (1, 960), "hog": (1, 270), "lpq": (1, 512), "mlpq": (5, 1024),
    "mlpqens": (96, 512), "mlqp": (25, 1208), "mlqp-loci": (425, 1208), "mlcp": (25, 1480),
    "mlcp-loci": (425, 1480), "morph": (1, 120), "bsif": (1, 256), "size-bsif": (5, 256), "full-bsif": (35, 256),
    "colors": (1, 42), "field-texture": (4, 160), "layout": (2, 52),
}  # fmt: skip


def make_noise(seed=0, shape=(40, 48)):
    return np.random.default_rng(seed).uniform(20, 120, shape).astype(np.float32)


def compute_descriptor(pixels, name, object_mask=None, **settings):
    return run_descriptor(Region(ImageData.from_array(pixels), object_mask), Part(name, settings))


@pytest.mark.parametrize("name", [entry.name for entry in texture.DESCRIPTORS])
def test_texture_descriptors_have_fixed_length_for_noise_blank_and_tiny_images(name):
    for pixels in (
        make_noise(),
        np.zeros((20, 20)),
        np.full((20, 20, 3), 255, np.uint8),
        make_noise(0, (3, 3)),
        make_noise(0, (4, 90)),
    ):
        values, blocks = compute_descriptor(pixels, name)
        assert (len(blocks), blocks[0][1]) == EXPECTED_SIZES[name]
        assert np.isfinite(values).all()


@pytest.mark.parametrize(
    ("settings", "member_count"),
    [
        *(
            ({"images": name}, count)
            for name, count in {
                "wa": 4,
                "wah": 8,
                "or": 3,
                "ga": 16,
                "mrs": 2,
                "comb": 69,
                "o+wa+or": 24,
            }.items()
        ),
        *(
            ({"masks": name}, count)
            for name, count in {
                "edge": 2,
                "saliency": 4,
                "wavelet": 6,
                "dog": 2,
                "all": 12,
                "all+o": 13,
            }.items()
        ),
        ({"images": "wa", "masks": "edge"}, 8),
    ],
)
def test_texture_descriptors_have_expected_member_counts(settings, member_count):
    for pixels in make_noise(), np.full((20, 20), 77), make_noise(0, (3, 3)):
        values, blocks = compute_descriptor(pixels, "ltp", **settings)
        assert len(dict(blocks)) == member_count
        assert len({name.rpartition("/")[0] for name, _ in blocks}) == 1
        assert np.isfinite(values).all()


def test_stretch_contrast_does_not_amplify_rounding_error():
    dim, bright = (
        compute_descriptor(np.full((40, 40), level), "ltp", images="comb")[0] for level in (0, 251)
    )
    assert np.array_equal(dim, bright)


@pytest.mark.parametrize(
    ("recipe", "member_count"), [("nanni-f", 35 + 3 * (24 + 13)), ("nanni-rpe", 69 + 35 + 96 + 25)]
)
def test_texture_descriptors_are_unchanged_by_shared_cache(recipe, member_count):
    parts, region = registry.get_recipe(recipe).descriptors, Region(ImageData.from_array(make_noise()))
    shared_results = [run_descriptor(region, part) for part in parts]
    assert len({name for _, blocks in shared_results for name, _ in blocks}) == member_count
    for part, (values, _) in zip(parts, shared_results, strict=True):
        assert np.array_equal(values, compute_descriptor(make_noise(), part.name, **part.settings)[0])


def test_compute_histogram_descriptor_counts_only_masked_pixels():
    mask = np.zeros((40, 48), bool)
    mask[10:30, 10:30] = True
    modified_pixels = make_noise()
    modified_pixels[:, 36:] = 0
    before, after = (
        compute_descriptor(pixels, "lbp", ObjectMask(0, 0, mask))[0]
        for pixels in (make_noise(), modified_pixels)
    )
    assert np.array_equal(before, after)
    assert before.sum() == pytest.approx(2)


def test_compute_histogram_descriptor_rejects_too_small_image():
    with pytest.raises(UnusableImageError, match="50 × 2 pixels"):
        compute_descriptor(make_noise(0, (2, 50)), "lbp")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lbp", {"images": "x"}),
        ("lbp", {"masks": "x"}),
        ("hog", {"masks": "edge"}),
        ("bsif", {"sizes": [4]}),
        ("wld", {"excitations": 0}),
        ("lpq", {"radii": [500]}),
        ("hog", {"method": "gradient:np.mean"}),
        ("lbp", {"method": "gradient:hog"}),
        ("lbp", {"circles": [[3, 24]]}),
    ],
)
def test_texture_descriptors_reject_invalid_settings(name, settings):
    with pytest.raises(InvalidParameterError):
        compute_descriptor(make_noise(), name, **settings)


@pytest.mark.parametrize("name", ["field-texture", "layout"])
@given(height=st.integers(1, 70), width=st.integers(1, 70))
def test_field_texture_and_layout_accept_any_size(name, height, width):
    values, blocks = compute_descriptor(make_noise(0, (height, width)), name)
    assert len(blocks) == EXPECTED_SIZES[name][0]
    assert np.isfinite(values).all()


@pytest.mark.parametrize("name", ["field-texture", "layout"])
@pytest.mark.parametrize("transform", [np.rot90, np.fliplr, lambda pixels: 1.7 * pixels + 12])
def test_field_texture_and_layout_ignore_rotation_mirroring_and_exposure(name, transform):
    pixels = make_noise(0, (192, 256))
    assert compute_descriptor(transform(pixels), name)[0] == pytest.approx(
        compute_descriptor(pixels, name)[0], abs=0.01
    )


def test_compute_field_texture_extremes_detect_two_percent_patch():
    def compute_extremes(seed, has_patch=False):
        pixels = make_noise(seed, (480, 640))
        if has_patch:
            pixels[100:178, 300:378] = cv2.GaussianBlur(pixels, (0, 0), 1)[100:178, 300:378]
        values, blocks = compute_descriptor(pixels, "field-texture")
        return values[compute_block_slices(blocks)[2]]

    assert np.linalg.norm(compute_extremes(1, has_patch=True) - compute_extremes(0)) > 2 * np.linalg.norm(
        compute_extremes(1) - compute_extremes(0)
    )
