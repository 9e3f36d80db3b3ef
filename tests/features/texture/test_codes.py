"""The engine and the binary-code descriptors, against libraries and brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.feature import local_binary_pattern

from cellqc.features.texture import (
    bsif,
    bsif_learning,
    cooccurrence,
    gradient,
    mappings,
    patterns,
    phase,
    quinary,
)
from cellqc.features.texture.banks import build_circular_bank, build_window_bank
from cellqc.features.texture.engine import compute_binary_codes, measure_response_spread
from cellqc.features.texture.histograms import MaskZones, compute_histograms, count_bins
from cellqc.features.texture.loci import build_neighborhoods

CIRCLES = [(1, 8), (2, 16)]
seeds = st.integers(0, 10_000)


def make_noise(seed=0, shape=(29, 37), max_value=255):
    return np.random.default_rng(seed).uniform(0, max_value, shape).astype(np.float32)


def compute_neighbor_differences(image, radius, point_count):
    """Return points × rows × columns differences from the center, using SciPy's interpolation."""
    rows, columns = np.mgrid[radius : image.shape[0] - radius, radius : image.shape[1] - radius]
    angles = 2 * np.pi * np.arange(point_count) / point_count
    offsets = zip(np.round(-radius * np.sin(angles), 5), np.round(radius * np.cos(angles), 5), strict=True)
    float_image = image.astype(float)
    neighbor_values = [
        ndimage.map_coordinates(float_image, [rows + row_offset, columns + column_offset], order=1)
        for row_offset, column_offset in offsets
    ]
    return np.array(neighbor_values) - float_image[rows, columns]


def pack_bits(bits):
    return np.tensordot(2 ** np.arange(len(bits)), bits, 1)


def get_code_images(code_sets):
    return [code_set.images[0] for code_set in code_sets]


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
@pytest.mark.parametrize(("radius", "point_count"), CIRCLES)
def test_encode_lbp_matches_scikit_image(radius, point_count):
    image, valid_area = make_noise(), np.s_[radius:-radius, radius:-radius]
    codes = compute_binary_codes(image, build_circular_bank(radius, point_count), [0])[0]
    reference = {
        kind: local_binary_pattern(image, point_count, radius, kind)[valid_area].astype(int)
        for kind in ("default", "uniform", "nri_uniform")
    }
    assert np.array_equal(codes, reference["default"])
    assert np.array_equal(mappings.build_riu2_mapping(point_count).table[codes], reference["uniform"])
    bin_counts = count_bins(next(patterns.encode_lbp(image, circles=[(radius, point_count)])))[0]
    assert sorted(bin_counts) == sorted(
        np.bincount(reference["nri_uniform"].ravel(), minlength=len(bin_counts))
    )


def test_compute_binary_codes_matches_worked_example():
    image = np.array([[0, 9, 0], [0, 5, 5], [0, 0, 0]], np.float32)
    # The right neighbour ties (bit 0) and the upper one is brighter (bit 2).
    assert compute_binary_codes(image, build_circular_bank(1, 8), [0]).item() == 0b101


@given(seeds, st.integers(5, 40), st.integers(5, 70))
def test_encode_ltp_matches_brute_force(seed, height, width):
    image = make_noise(seed, (height, width), max_value=20)
    expected = [
        pack_bits(bits)
        for radius, point_count in CIRCLES
        for neighbor_differences in [compute_neighbor_differences(image, radius, point_count)]
        for bits in (neighbor_differences >= 5, neighbor_differences <= -5)
    ]
    assert all(map(np.array_equal, get_code_images(patterns.encode_ltp(image)), expected))


def test_encode_ltp_includes_difference_equal_to_threshold():
    image = np.array([[10, 5, 10], [10, 10, 15], [10, 10, 10]], np.float32)
    upper, lower = get_code_images(patterns.encode_ltp(image, circles=[(1, 8)]))
    assert (upper.item(), lower.item()) == (0b1, 0b100)


def test_encode_clbp_matches_brute_force():
    image, table = make_noise(), mappings.build_riu2_mapping(8).table
    neighbor_differences = compute_neighbor_differences(image, 1, 8)
    sign_bins, magnitude_bins = (
        table[pack_bits(neighbor_differences >= 0)],
        table[pack_bits(np.abs(neighbor_differences) >= np.abs(neighbor_differences).mean())],
    )
    expected = np.zeros((10, 10, 2))
    np.add.at(expected, (sign_bins, magnitude_bins, (image >= image.mean())[1:-1, 1:-1].astype(int)), 1)
    assert np.array_equal(count_bins(next(patterns.encode_clbp(image)))[0], expected.ravel())


def test_encode_dense_lbp_pools_pixel_centers_and_corners():
    image = make_noise()
    corners = ndimage.uniform_filter(image, 2)[1:, 1:]
    expected = sum(count_bins(next(patterns.encode_lbp(grid))) for grid in (image, corners))
    assert np.array_equal(count_bins(next(patterns.encode_dense_lbp(image))), expected)


def test_iter_quinary_codes_matches_brute_force():
    image = make_noise(max_value=30)
    neighbor_differences = compute_neighbor_differences(image, 2, 16)
    expected = [
        pack_bits(band)
        for low, high in quinary.THRESHOLD_PAIRS
        for band in (
            neighbor_differences >= high,
            (low <= neighbor_differences) & (neighbor_differences < high),
            (-high < neighbor_differences) & (neighbor_differences <= -low),
            neighbor_differences <= -high,
        )
    ]
    assert np.array_equal([*quinary.iter_quinary_codes(image, build_circular_bank(2, 16))], expected)


def test_build_neighborhoods_samples_points_on_curves():
    ramp = np.tile(np.arange(12, dtype=np.float32), (12, 1))
    banks_by_name = build_neighborhoods(True)
    assert len(banks_by_name) == 17
    angles = 2 * np.pi * np.arange(8) / 8
    assert measure_response_spread(ramp, *banks_by_name["ellipse at 0°"])[0] == pytest.approx(
        np.abs(2 * np.cos(angles)), abs=1e-4
    )
    assert measure_response_spread(ramp, *banks_by_name["parabola at 90°"])[0] == pytest.approx(
        np.abs(2 - np.linspace(-2, 2, 8) ** 2), abs=1e-4
    )


def test_build_noise_tolerant_mapping_ignores_isolated_bit():
    table, bin_count = mappings.build_noise_tolerant_mapping(8)
    assert table[0b00000100] == table[0] == 0
    assert table[0b11101111] == table[255] == 8
    assert table[0b00110011] == 11
    assert table[0b01010101] == bin_count - 1
    assert mappings.build_noise_tolerant_mapping(16).table.max() == 35


def test_encode_coalbp_matches_brute_force():
    image = make_noise()
    codes = pack_bits(compute_neighbor_differences(image, 1, 4) >= 0)
    for code_set, (right_offset, up_offset) in zip(
        cooccurrence.encode_coalbp(image, [1]), [(2, 0), (2, 2), (0, 2), (-2, 2)], strict=True
    ):
        expected = np.zeros((16, 16))
        for (row, column), code in np.ndenumerate(codes):
            if row >= up_offset and 0 <= column + right_offset < codes.shape[1]:
                expected[code, codes[row - up_offset, column + right_offset]] += 1
        assert np.array_equal(count_bins(code_set)[0], expected.ravel())


def test_build_window_bank_matches_scipy_correlation():
    image, filters = make_noise(), np.random.default_rng(1).normal(size=(8, 5, 5))
    responses = np.array([ndimage.correlate(image.astype(float), kernel)[2:-2, 2:-2] for kernel in filters])
    bank, thresholds = build_window_bank(filters), np.arange(8) * 10.0
    assert np.array_equal(
        compute_binary_codes(image, bank, [thresholds])[0], pack_bits(responses >= thresholds[:, None, None])
    )
    assert measure_response_spread(image, bank)[1] == pytest.approx(responses.std(axis=(1, 2)), rel=1e-5)


@pytest.mark.parametrize("radius", [3, 5])
def test_build_phase_filters_returns_decorrelated_fourier_filters(radius):
    size = 2 * radius + 1
    filters = phase.build_phase_filters(radius)
    coordinates = np.argwhere(np.ones((size, size)))
    covariance = 0.9 ** np.linalg.norm(coordinates - coordinates[:, None], axis=2)
    response_covariance = filters.reshape(8, -1) @ covariance @ filters.reshape(8, -1).T
    assert response_covariance == pytest.approx(np.diag(np.diag(response_covariance)), abs=1e-8)
    lowest_frequencies = {(y % size, x % size) for y in (-1, 0, 1) for x in (-1, 0, 1)} - {(0, 0)}
    assert set(map(tuple, np.argwhere(np.abs(np.fft.fft2(filters)).max(axis=0) > 1e-8))) == lowest_frequencies


def test_encode_mlpq_scales_threshold_by_response_std():
    image = make_noise()
    responses = np.array(
        [
            ndimage.correlate(image.astype(float), kernel)[3:-3, 3:-3]
            for kernel in phase.build_phase_filters(3)
        ]
    )
    thresholds = 0.2 * responses.std(axis=(1, 2), keepdims=True)
    upper, lower, *_ = get_code_images(phase.encode_mlpq(image))
    assert np.array_equal(
        [upper, lower], [pack_bits(responses >= thresholds), pack_bits(responses <= -thresholds)]
    )


@pytest.mark.parametrize("size", bsif.FILTER_SIZES)
def test_load_filters_returns_zero_sum_uncorrelated_filters(size):
    filters = bsif.load_filters(size).reshape(8, -1)
    assert filters.sum(axis=1) == pytest.approx(0, abs=1e-8)
    assert np.array_equal(filters.max(axis=1), np.abs(filters).max(axis=1))
    assert np.cov(filters @ bsif_learning.sample_training_patches(size).T) == pytest.approx(
        100 * np.eye(8), abs=0.5
    )


def test_learn_filters_reproduces_stored_filters():
    learned, stored = (
        filters.reshape(8, -1) for filters in (bsif_learning.learn_filters(3), bsif.load_filters(3))
    )
    assert np.abs(np.corrcoef(learned, stored)[:8, 8:]).max(axis=1) == pytest.approx(1, abs=0.01)


def test_encode_wld_matches_worked_example():
    image = np.array([[10, 10, 10], [10, 10, 20], [10, 10, 10]], np.float32)
    image[0, 0] = 11
    # arctan(11 / 10) lies in excitation bin 91, and the gradient points along x.
    assert next(gradient.encode_wld(image)).images[0].item() == 91 * 8


@pytest.mark.parametrize(
    "encode",
    [
        patterns.encode_lbp,
        patterns.encode_ltp,
        phase.encode_lpq,
        bsif.encode_bsif,
        cooccurrence.encode_riclbp,
    ],
)
@given(seed=seeds, offset=st.integers(1, 100))
def test_compute_histograms_is_invariant_to_intensity_offset(encode, seed, offset):
    image = make_noise(seed, max_value=12).round()
    assert np.array_equal(compute_histograms(encode(image)), compute_histograms(encode(image + offset)))


@pytest.mark.parametrize(
    "describe",
    [
        lambda image: compute_histograms(patterns.encode_lbp(image, ri=True)),
        lambda image: compute_histograms(patterns.encode_ltp(image, ri=True)),
        lambda image: compute_histograms(patterns.encode_clbp(image)),
        lambda image: compute_histograms(patterns.encode_ntlbp(image)),
        lambda image: compute_histograms(cooccurrence.encode_riclbp(image)),
        patterns.compute_lbp_hf,
    ],
)
@given(seed=seeds, rotation_count=st.integers(1, 3))
def test_rotation_invariant_descriptors_ignore_90_degree_rotations(describe, seed, rotation_count):
    image = make_noise(seed, max_value=12).round()
    assert describe(np.rot90(image, rotation_count)) == pytest.approx(describe(image), abs=1e-12)


@pytest.mark.parametrize(
    "encode", [patterns.encode_ltp, cooccurrence.encode_riclbp, phase.encode_lpq, gradient.encode_wld]
)
def test_count_bins_of_complementary_masks_sum_to_total(encode):
    image = make_noise()
    masks = MaskZones.from_splits([make_noise(1) > 100, make_noise(2) > 200, make_noise(3) > 300])
    for code_set in encode(image):
        total_counts, *mask_counts = count_bins(code_set, masks)
        assert np.array_equal(total_counts, count_bins(code_set)[0])
        assert np.array_equal(np.add(mask_counts[::2], mask_counts[1::2]), [total_counts] * 3)
        assert not mask_counts[4].any()


def test_count_bins_assigns_pair_to_mask_of_its_midpoint():
    image, mask = make_noise(), np.zeros((29, 37), bool)
    mask[14, 18] = True
    codes = np.pad(pack_bits(compute_neighbor_differences(image, 1, 4) >= 0), 1)
    diagonal = [*cooccurrence.encode_coalbp(image, [1])][1]
    assert (
        np.flatnonzero(count_bins(diagonal, MaskZones.from_splits([mask]))[1])
        == 16 * codes[15, 17] + codes[13, 19]
    )
