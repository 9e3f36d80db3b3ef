from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from scipy.spatial.distance import cdist

from cellqc.anomaly.detector import AnomalyDetector, fit_anomaly_detector, get_reference_encoder
from cellqc.core.errors import InsufficientLabelsError
from cellqc.encoders.field_tokens import FieldTokens

GRID, TOKEN_WIDTH = (20, 24), 32
CLUSTER_CENTERS = np.random.default_rng(0).normal(0, 1, (4, TOKEN_WIDTH))
ANOMALY_BOX = np.s_[5:10, 8:13]


def create_tokens(seed, anomaly_box=np.s_[:0], noise_sd=0.5):
    """Create tokens from three healthy clusters, with a fourth cluster in `anomaly_box`."""
    rng = np.random.default_rng(seed)
    cluster_ids = rng.integers(0, 3, GRID)
    cluster_ids[anomaly_box] = 3
    values = CLUSTER_CENTERS[cluster_ids] + rng.normal(0, noise_sd, (*GRID, TOKEN_WIDTH))
    return FieldTokens(values.astype(np.float16), np.ones(GRID, bool), (200, 240))


@pytest.fixture(scope="module")
def detector():
    return fit_anomaly_detector(map(create_tokens, range(10)), max_patch_count=1500)


def test_detect_anomalies_locates_anomalous_patch(detector):
    anomaly_map = detector.detect_anomalies(create_tokens(50, ANOMALY_BOX))
    (object_mask,) = anomaly_map.to_object_masks()
    assert object_mask.centroid == pytest.approx((105, 75), abs=6)
    assert anomaly_map.to_mask()[50:100, 80:130].all()
    assert anomaly_map.to_mask().mean() == pytest.approx(anomaly_map.anomalous_fraction, abs=0.01)


def test_detect_anomalies_flags_few_unseen_healthy_fields(detector):
    assert (
        np.mean(
            [
                detector.detect_anomalies(create_tokens(seed)).anomalous_fraction > 0
                for seed in range(100, 200)
            ]
        )
        <= 0.1
    )


def test_detect_anomalies_flags_entirely_anomalous_field(detector):
    assert detector.detect_anomalies(create_tokens(50, np.s_[:])).anomalous_fraction > 0.9


def test_detect_anomalies_ignores_hidden_patches(detector):
    tokens = create_tokens(50, ANOMALY_BOX)
    tokens.visible[ANOMALY_BOX] = False
    assert detector.detect_anomalies(tokens).anomalous_fraction == 0
    assert detector.detect_anomalies(replace(tokens, visible=np.zeros(GRID, bool))).to_object_masks() == []


def test_extract_patches_suppresses_anomaly_once_added_to_reference(detector):
    tokens = create_tokens(50, ANOMALY_BOX)
    added_patches = detector.extract_patches(tokens, detector.detect_anomalies(tokens).to_mask())
    assert (
        replace(detector, reference_patches=np.concatenate([detector.reference_patches, added_patches]))
        .detect_anomalies(tokens)
        .anomalous_fraction
        == 0
    )


def test_compute_distances_matches_brute_force(detector):
    tokens = create_tokens(50, ANOMALY_BOX)
    points = detector.extract_patches(tokens, tokens.visible)
    assert np.allclose(
        detector.compute_distances(tokens).ravel(),
        cdist(points, detector.reference_patches).min(axis=1),
        atol=5e-3,
    )


def test_anomaly_detector_round_trips_through_arrays(detector):
    restored = AnomalyDetector.from_arrays(
        safetensors.numpy.load(safetensors.numpy.save(detector.to_arrays()))
    )
    assert restored.get_provenance(get_reference_encoder()) == detector.get_provenance(
        get_reference_encoder()
    )
    assert np.array_equal(
        restored.detect_anomalies(create_tokens(50, ANOMALY_BOX)).scores,
        detector.detect_anomalies(create_tokens(50, ANOMALY_BOX)).scores,
    )


@pytest.mark.parametrize("seeds", [[], [0, 1, 2], [0, 1, 0, 1, 0, 1]])
def test_fit_anomaly_detector_rejects_too_few_distinct_fields(seeds):
    with pytest.raises(InsufficientLabelsError):
        fit_anomaly_detector(map(create_tokens, seeds))


def test_fit_anomaly_detector_keeps_groups_in_one_fold():
    fields = [
        replace(tokens := create_tokens(seed // 2), values=tokens.values + np.float16(seed % 2 / 50))
        for seed in range(8)
    ]
    detector = fit_anomaly_detector(fields, [seed // 2 for seed in range(8)])
    assert (
        np.mean(
            [
                detector.detect_anomalies(create_tokens(seed)).anomalous_fraction > 0
                for seed in range(100, 120)
            ]
        )
        <= 0.2
    )


def test_fit_anomaly_detector_accepts_noise_free_tokens():
    detector = fit_anomaly_detector(create_tokens(seed, noise_sd=0) for seed in range(6))
    assert detector.detect_anomalies(create_tokens(50, ANOMALY_BOX, noise_sd=0)).anomalous_fraction > 0
