"""Nearest-neighbor detection of areas that differ from a lab's healthy fields."""

import hashlib
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from typing import Any

import cv2
import numpy as np
from scipy.special import stdtrit
from skimage import filters

from cellqc.core.errors import InsufficientLabelsError
from cellqc.encoders.base import Encoder, get_default_encoder
from cellqc.encoders.field_tokens import FieldTokens, get_tokens_provenance
from cellqc.encoders.precision import to_float32
from cellqc.io.region import ObjectMask, extract_object_masks

VERSION = 3
MIN_FIELD_COUNT, MAX_FIELD_COUNT, MAX_FOLD_COUNT = 4, 40, 5
COMPONENT_COUNT, MAX_PATCH_COUNT, PCA_PATCH_COUNT = 96, 8000, 3000
# Healthy fields are read until their tokens reach this size, which stitched wells soon do.
MAX_TOKEN_BYTES = 400 * 2**20
# Scores are smoothed at this scale, so that a speck of debris is not an anomaly.
SMOOTHING_SIGMA_PATCHES = 1.4
# The fraction of healthy fields in which an anomaly may be reported.
FALSE_ALARM_RATE = 0.05
# An anomaly extends from where it exceeds the threshold to where it falls below this fraction of it.
HYSTERESIS_RATIO = 0.75
# Lower bounds for nearly identical healthy fields, in units where tokens have an SD of 1.
MIN_BASELINE, MIN_THRESHOLD = 0.05, 0.04


@dataclass(frozen=True, eq=False)
class AnomalyMap:
    """`scores` is on the token grid, and above 1 where anomalous. `shape` is the image's."""

    scores: np.ndarray
    visible: np.ndarray
    shape: tuple[int, int]

    @property
    def anomalous_fraction(self) -> float:
        """The fraction of the visible field that is anomalous."""
        return float((self.scores > 1).sum() / max(self.visible.sum(), 1))

    def to_mask(self, shape: tuple[int, int] | None = None) -> np.ndarray:
        """Return a mask of the anomalies, at `shape` or else at the image's size."""
        grid_mask = (self.scores > 1).view(np.uint8) * np.uint8(255)
        return cv2.resize(grid_mask, (shape or self.shape)[::-1]) > 127

    def to_object_masks(self) -> list[ObjectMask]:
        if not self.anomalous_fraction:
            return []
        _, labels = cv2.connectedComponents(self.to_mask().view(np.uint8), ltype=cv2.CV_16U)
        return extract_object_masks(labels)


@dataclass(frozen=True, eq=False)
class AnomalyDetector:
    """A sample of healthy patches, `reference_patches`, projected on the principal `components`.

    `mean` and `scales` standardize a token. A field's baseline is the median distance of its patches from
    the reference, clipped to `min_baseline` and `max_baseline`. A patch is anomalous where its distance
    exceeds the baseline by `threshold` times the baseline.
    """

    mean: np.ndarray
    scales: np.ndarray
    components: np.ndarray
    reference_patches: np.ndarray
    min_baseline: float = 0.0
    max_baseline: float = 0.0
    threshold: float = 0.0
    field_count: int = 0

    def get_provenance(self, encoder: Encoder) -> dict[str, Any]:
        """Return everything that determines its result on the tokens of `encoder`."""
        return {"normal": self._digest, "version": VERSION, "tokens": get_tokens_provenance(encoder)}

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in self.to_arrays().values())).hexdigest()

    def detect_anomalies(self, tokens: FieldTokens) -> AnomalyMap:
        distances = self.compute_distances(tokens)
        # Without an upper bound, an entirely anomalous field would set its own baseline.
        baseline = min(
            max(_compute_baseline(distances, tokens.visible), self.min_baseline), self.max_baseline
        )
        scores = _compute_relative_excess(distances, baseline, tokens.visible) / (
            HYSTERESIS_RATIO * self.threshold
        )
        is_anomalous = filters.apply_hysteresis_threshold(scores, 1, 1 / HYSTERESIS_RATIO)
        return AnomalyMap(np.where(is_anomalous, scores, scores.clip(0, 1)), tokens.visible, tokens.shape)

    def extract_patches(self, tokens: FieldTokens, mask: np.ndarray) -> np.ndarray:
        """Return the rows to append to `reference_patches` so that `mask` is not anomalous. `mask` covers
        the field at any size.
        """
        grid_size = tokens.visible.shape[::-1]
        grid_mask = (
            cv2.resize((mask != 0).view(np.uint8) * np.uint8(255), grid_size, interpolation=cv2.INTER_AREA)
            > 0
        )
        return self._project_tokens(tokens)[0][grid_mask & tokens.visible].astype(np.float16)

    def compute_distances(self, tokens: FieldTokens) -> np.ndarray:
        """Return each token's distance to the nearest reference patch, including its projection residual."""
        points, squared_residuals = self._project_tokens(tokens)
        patches = to_float32(self.reference_patches)
        half_squared_norms = (patches**2).sum(axis=1) / 2
        max_similarities = np.stack([(row @ patches.T - half_squared_norms).max(axis=1) for row in points])
        squared_distances = np.maximum((points**2).sum(axis=2) - 2 * max_similarities, 0)
        # A token that is itself a reference patch has distance 0, whatever its residual.
        return np.sqrt(squared_distances + squared_residuals.clip(0, 3 * squared_distances))

    def _project_tokens(self, tokens: FieldTokens) -> tuple[np.ndarray, np.ndarray]:
        """Return the tokens' coordinates on `components`, and their squared residuals."""
        points = np.empty((*tokens.visible.shape, self.components.shape[1]), np.float32)
        squared_norms = np.empty(tokens.visible.shape, np.float32)
        for row, values in enumerate(tokens.values):
            standardized = (to_float32(values) - self.mean) * self.scales
            points[row], squared_norms[row] = (
                standardized @ self.components,
                np.einsum("ij,ij->i", standardized, standardized),
            )
        # A field's mean mostly reflects its focus and illumination.
        mean = points[tokens.visible].mean(axis=0) if tokens.visible.any() else 0
        return points - mean, squared_norms - (points**2).sum(axis=2)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the stored form. `get_provenance` hashes the arrays in this order."""
        return {
            "centre": self.mean,
            "scales": self.scales,
            "axes": self.components,
            "patches": self.reference_patches,
            "lowest_level": np.asarray(self.min_baseline),
            "highest_level": np.asarray(self.max_baseline),
            "threshold": np.asarray(self.threshold),
            "fields": np.asarray(self.field_count),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "AnomalyDetector":
        return cls(
            mean=arrays["centre"],
            scales=arrays["scales"],
            components=arrays["axes"],
            reference_patches=arrays["patches"],
            min_baseline=arrays["lowest_level"].item(),
            max_baseline=arrays["highest_level"].item(),
            threshold=arrays["threshold"].item(),
            field_count=arrays["fields"].item(),
        )


def get_reference_encoder() -> Encoder:
    """Return the encoder of anomaly detectors. It is fixed, because a stored detector does not name one."""
    return get_default_encoder()


def fit_anomaly_detector(
    healthy_fields: Iterable[FieldTokens],
    groups: Sequence[Hashable] | None = None,
    max_patch_count: int = MAX_PATCH_COUNT,
    false_alarm_rate: float = FALSE_ALARM_RATE,
) -> AnomalyDetector:
    """Fit to the first `MAX_FIELD_COUNT` of `healthy_fields`, keeping `max_patch_count` reference patches.

    The threshold is set by cross-validation, split by `groups` if there are at least four.
    """
    fields = _select_distinct_fields(healthy_fields)
    if len(fields) < MIN_FIELD_COUNT:
        raise InsufficientLabelsError(
            f"Finding unusual areas needs at least {MIN_FIELD_COUNT} different healthy fields, and "
            f"{len(fields)} could be used. Add more: ten or more show how much healthy fields vary."
        )
    field_groups = [groups[field_index] for field_index in fields] if groups is not None else []
    if len(set(field_groups)) < MIN_FIELD_COUNT:
        field_groups = list(fields)
    folds = np.array(
        [list(dict.fromkeys(field_groups)).index(group) % MAX_FOLD_COUNT for group in field_groups]
    )
    baselines, peak_ratios = [], []
    for fold in np.unique(folds):
        fold_detector = _fit_reference(list(compress(fields.values(), folds != fold)), max_patch_count)
        for tokens in compress(fields.values(), folds == fold):
            distances = fold_detector.compute_distances(tokens)
            baselines.append(_compute_baseline(distances, tokens.visible))
            peak_ratios.append(
                1 + max(_compute_relative_excess(distances, baselines[-1], tokens.visible).max(), 0)
            )
    return replace(
        _fit_reference(list(fields.values()), max_patch_count),
        min_baseline=min(baselines),
        max_baseline=_compute_prediction_bound(baselines, FALSE_ALARM_RATE),
        threshold=max(_compute_prediction_bound(peak_ratios, false_alarm_rate) - 1, MIN_THRESHOLD),
        field_count=len(fields),
    )


def _select_distinct_fields(healthy_fields: Iterable[FieldTokens]) -> dict[int, FieldTokens]:
    """Return the distinct fields by index. A duplicate would match itself across folds and lower the
    threshold.
    """
    fields: dict[int, FieldTokens] = {}
    digests = set()
    for field_index, tokens in enumerate(islice(healthy_fields, MAX_FIELD_COUNT)):
        digest = hashlib.sha256(tokens.values[..., :16].tobytes()).digest()
        if tokens.visible.any() and digest not in digests:
            digests.add(digest)
            fields[field_index] = tokens
        if (
            len(fields) >= MIN_FIELD_COUNT
            and sum(selected_tokens.values.nbytes for selected_tokens in fields.values()) > MAX_TOKEN_BYTES
        ):
            break
    return fields


def _fit_reference(fields: Sequence[FieldTokens], max_patch_count: int) -> AnomalyDetector:
    """Return a detector with the components and reference patches of `fields`, and no threshold."""
    # Grading needs this module but no fit, and scikit-learn is slow to import.
    from sklearn.utils.extmath import randomized_svd

    rng = np.random.default_rng(0)

    def sample_patch_indices(total_count: int) -> list[tuple[np.ndarray, ...]]:
        count_per_field = max(1, total_count // len(fields))
        return [tuple(rng.permutation(np.argwhere(tokens.visible))[:count_per_field].T) for tokens in fields]

    field_samples = zip(fields, sample_patch_indices(PCA_PATCH_COUNT), strict=True)
    values = np.concatenate(
        [tokens.values[patch_indices] for tokens, patch_indices in field_samples], dtype=np.float32
    )
    mean, scales = values.mean(axis=0), 1 / ((values.std(axis=0) + 1e-3) * math.sqrt(values.shape[1]))
    component_count = min(COMPONENT_COUNT, *values.shape)
    components = randomized_svd((values - mean) * scales, component_count, n_iter=2, random_state=0)[
        2
    ].T.copy()
    projection = AnomalyDetector(mean, scales, components, np.empty(0))
    field_samples = zip(fields, sample_patch_indices(max_patch_count), strict=True)
    patches = [
        projection._project_tokens(tokens)[0][patch_indices] for tokens, patch_indices in field_samples
    ]
    return replace(projection, reference_patches=np.concatenate(patches, dtype=np.float16))


def _compute_baseline(distances: np.ndarray, visible: np.ndarray) -> float:
    return max(float(np.median(distances[visible])) if visible.any() else 0, MIN_BASELINE)


def _compute_relative_excess(distances: np.ndarray, baseline: float, visible: np.ndarray) -> np.ndarray:
    excess = (distances / np.float32(baseline) - 1) * visible
    return cv2.GaussianBlur(excess, (0, 0), SMOOTHING_SIGMA_PATCHES, borderType=cv2.BORDER_CONSTANT) * visible


def _compute_prediction_bound(values: Sequence[float], probability: float) -> float:
    """Return the bound that a new value exceeds with `probability`, assuming log-normal `values`."""
    log_values = np.log(values)
    sd_multiplier = stdtrit(len(log_values) - 1, 1 - probability) * np.sqrt(1 + 1 / len(log_values))
    return float(np.exp(log_values.mean() + sd_multiplier * log_values.std(ddof=1)))
