"""The starter model: a logistic regression on colony morphology, for projects that have no labels yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from cellqc.features.matrix import FeatureMatrix, compute_block_slices
from cellqc.features.specimen import MIN_LARGEST_REGION_FRACTION, Specimen

# The descriptor, and the block of it, that describe the training domain.
DOMAIN_DESCRIPTOR = "steady-texture"
DOMAIN_BLOCK = f"{DOMAIN_DESCRIPTOR}/patterns"
# The quantile of held-out specimens' distances that bounds the training domain.
_DOMAIN_QUANTILE = 0.95
_MAX_Z_SCORE = 3.0


@dataclass(frozen=True, eq=False)
class Standardizer:
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "Standardizer":
        return cls(np.nanmean(values, axis=0), np.maximum(np.nanstd(values, axis=0), 1e-6))

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return z-scores. A NaN counts as the mean."""
        return np.nan_to_num((values - self.mean) / self.std)


@dataclass(frozen=True, eq=False)
class TrainingDomain:
    """The mean and standard deviation of the training fields' texture histograms."""

    standardizer: Standardizer
    max_distance: float = np.inf

    def compute_distance(self, field_textures: np.ndarray) -> float:
        """Return the median, over the fields of one specimen, of the root mean square z-score."""
        z_scores = self.standardizer.transform(field_textures)
        return float(np.median(np.sqrt(np.mean(z_scores**2, axis=1))))

    def contains(self, field_textures: np.ndarray) -> bool:
        return self.compute_distance(field_textures) <= self.max_distance


@dataclass(frozen=True, eq=False)
class StarterModel:
    standardizer: Standardizer
    # The log odds of a bad colony, for each z-score of `MEASUREMENT_NAMES`.
    coefficients: np.ndarray
    intercept: float
    domain: TrainingDomain
    # A noun phrase for the training set, with its credit.
    training_data: str = ""

    def predict_bad_probability(self, specimen: Specimen) -> float:
        """The probability assumes that good and bad colonies are equally common."""
        z_scores = _compute_z_scores(self.standardizer, specimen.morphology.to_vector())
        return float(expit(z_scores @ self.coefficients + self.intercept))


def select_textures(features: FeatureMatrix) -> np.ndarray | None:
    """Return the columns of `DOMAIN_BLOCK`, or None if `features` has no such block."""
    for (name, _), columns in zip(features.blocks, compute_block_slices(features.blocks), strict=True):
        if name == DOMAIN_BLOCK:
            return features.values[:, columns]
    return None


def is_single_colony(specimen: Specimen) -> bool:
    """Whether `specimen` shows one colony and some of its true edge, unlike a monolayer or a whole well."""
    morphology = specimen.morphology
    return morphology.largest_region_fraction >= MIN_LARGEST_REGION_FRACTION and not np.isnan(
        morphology.edge_roughness
    )


def fit_starter_model(
    specimens: Sequence[Specimen], is_bad: np.ndarray, groups: np.ndarray, textures: np.ndarray
) -> StarterModel:
    """`is_bad` and `groups` have an entry for each of `specimens`, whose members index `textures`."""
    from sklearn.linear_model import LogisticRegression

    from cellqc.estimators.specimen_ridge import compute_balanced_weights

    values = np.stack([specimen.morphology.to_vector() for specimen in specimens])
    standardizer = Standardizer.fit(values)
    field_counts = np.array([specimen.field_count for specimen in specimens])
    regression = LogisticRegression().fit(
        _compute_z_scores(standardizer, values),
        is_bad,
        compute_balanced_weights(is_bad.astype(int), groups, field_counts),
    )
    specimen_textures = [textures[list(specimen.layout.distinct_members)] for specimen in specimens]
    return StarterModel(
        standardizer,
        regression.coef_[0],
        float(regression.intercept_[0]),
        _fit_domain(specimen_textures, groups),
    )


def _compute_z_scores(standardizer: Standardizer, values: np.ndarray) -> np.ndarray:
    return standardizer.transform(values).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)


def _fit_domain(specimen_textures: list[np.ndarray], groups: np.ndarray) -> TrainingDomain:
    def fit_unbounded_domain(indices: np.ndarray) -> TrainingDomain:
        return TrainingDomain(Standardizer.fit(np.vstack([specimen_textures[index] for index in indices])))

    held_out_distances = [
        fit_unbounded_domain(np.flatnonzero(groups != group)).compute_distance(field_textures)
        for field_textures, group in zip(specimen_textures, groups, strict=True)
    ]
    return replace(
        fit_unbounded_domain(np.arange(len(groups))),
        max_distance=float(np.quantile(held_out_distances, _DOMAIN_QUANTILE)),
    )
