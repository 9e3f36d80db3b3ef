"""A trained model, which grades fields from their features and sends uncertain results to review."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cellqc.classification.card import ModelCard
from cellqc.classification.confounders import CONFOUNDER_DESCRIPTIONS
from cellqc.classification.cross_validation import OutOfFoldPredictions
from cellqc.classification.input_quality import UNFAMILIAR_MESSAGE, InputQualityThresholds, ReviewReason
from cellqc.classification.predictions import Predictions
from cellqc.classification.review_policy import ReviewPolicy
from cellqc.classification.similarity import SimilarityIndex
from cellqc.classification.specimen_model import SpecimenModel
from cellqc.core.errors import IncompatibleModelError
from cellqc.core.types import GradingResult, format_confidence
from cellqc.encoders.field_tokens import FieldTokens
from cellqc.extraction.cached_image import ImageProperties
from cellqc.extraction.extractor import ExtractedFeatures
from cellqc.features.matrix import FeatureMatrix
from cellqc.io.source import LoadSettings
from cellqc.metrics.thresholds import Aims
from cellqc.registry import Recipe

if TYPE_CHECKING:
    from cellqc.anomaly.detector import AnomalyDetector

SYNTHETIC_MODEL_MESSAGE = "This model learnt from synthetic images, so it cannot grade real ones. Teach a model of your own, in a new project."

# Above this fraction the whole field is unfamiliar, so an anomaly mask is uninformative.
_MAX_LOCAL_ANOMALY_FRACTION = 0.5
_MAX_LISTED_CLASSES = 4


@dataclass(frozen=True)
class TrainingExamples:
    """The training samples, in the order of their vectors."""

    names: list[str]
    fingerprints: list[str]
    origins: list[str]


@dataclass(frozen=True, eq=False)
class Model:
    recipe: Recipe
    load_settings: LoadSettings
    classes: list[str]
    # The column names, for a model trained on a table of features.
    columns: tuple[str, ...]
    synthetic: bool
    targets: Aims
    inverse_temperature: float
    # The version of the review policy that it was trained with, which never changes.
    review_policy_type: type[ReviewPolicy]
    quality_thresholds: InputQualityThresholds
    card: ModelCard
    examples: TrainingExamples
    features: FeatureMatrix
    labels: np.ndarray
    groups: np.ndarray
    out_of_fold: OutOfFoldPredictions
    estimator: Any
    # JPEGs of training samples, by row.
    thumbnails: dict[int, bytes]
    # Out-of-fold predictions for the project's images that have no human label.
    pool_predictions: Predictions | None = None
    # By class index, a detector fitted on the patches of that class's training fields.
    anomaly_detectors: dict[int, "AnomalyDetector"] = field(default_factory=dict)
    # Whether a person has confirmed that the card's image confounders are intended.
    confounders_allowed: bool = False
    # If it is set, the pipeline grades specimens with it, in place of the field classifier in `estimator`.
    specimen_model: SpecimenModel | None = None

    @cached_property
    def review_policy(self) -> ReviewPolicy:
        self_trained = self.card.machine_label_count > 0
        return self.review_policy_type(
            self.out_of_fold,
            self.pool_predictions,
            self.classes,
            self.targets,
            self.inverse_temperature,
            self_trained,
        )

    @property
    def fields_per_specimen(self) -> float:
        """The mean over the tested colonies."""
        return (
            float(self.specimen_model.colony_classifier.field_counts.mean()) if self.specimen_model else 1.0
        )

    @property
    def awaits_confirmation(self) -> bool:
        """Whether an unconfirmed confounder sends every result to review."""
        return bool(self.card.image_confounders) and not self.confounders_allowed

    @cached_property
    def similarity_index(self) -> SimilarityIndex:
        return SimilarityIndex(self.features.values, self.features.blocks, self.recipe)

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        return frozenset(self.examples.fingerprints)

    def predict_probabilities(self, values: np.ndarray) -> np.ndarray:
        return self.review_policy.compute_reported_probabilities(self._predict(values))

    def grade_field(self, field: ExtractedFeatures) -> list[GradingResult]:
        """Return the field classifier's result for each object in `field`, or one for the whole field."""
        source, properties = field.source, field.properties
        if source.problem or properties is None:
            return [GradingResult(source.name, source.problem or "unreadable", reason=source.reason)]
        if review_reason := self.find_incompatibility(field):
            return [
                GradingResult(source.name, "review", reason=review_reason.message, cause=review_reason.cause)
            ]
        assert field.features
        values = field.features.values
        results = self.grade_vectors([source.name] * len(values), values, properties)
        return (
            [self.check_anomalies(results[0], field.patches)]
            if self.anomaly_detectors and field.patches
            else results
        )

    def find_incompatibility(self, field: ExtractedFeatures) -> ReviewReason | None:
        """Return the reason why the model can give a readable `field` no grade at all, if there is one."""
        assert field.properties
        if self.synthetic and not field.properties.is_synthetic:
            return ReviewReason("synthetic_model", SYNTHETIC_MODEL_MESSAGE)
        if field.features is None:
            no_features_reason = ReviewReason(
                "nothing_found" if self.recipe.regions else "undescribed", field.source.reason
            )
            return self.check_input_quality(field.properties) or no_features_reason
        if field.features.blocks != self.features.blocks:
            return ReviewReason("channels", "Its channels differ from those the model was trained on.")
        return None

    def grade_vectors(
        self, names: list[str], values: np.ndarray, properties: ImageProperties | None = None
    ) -> list[GradingResult]:
        """Return a result for each row of `values`. All rows belong to the field with these `properties`,
        if given.
        """
        review_reason = self.check_input_quality(properties) if properties else None
        in_training = properties is not None and properties.fingerprint in self.fingerprints
        return self.create_results(
            names,
            self._predict(values),
            self.review_policy,
            self.quality_thresholds.max_distance,
            review_reason,
            in_training,
        )

    def create_results(
        self,
        names: list[str],
        predictions: Predictions,
        policy: ReviewPolicy,
        max_distance: float,
        input_reason: ReviewReason | None,
        in_training: bool = False,
    ) -> list[GradingResult]:
        """Apply `policy` to each row of `predictions`. An `input_reason` sends all rows to review."""
        probabilities, prediction_sets = (
            policy.compute_reported_probabilities(predictions),
            policy.compute_prediction_sets(predictions),
        )
        is_distant, is_uncertain = predictions.distances > max_distance, policy.is_uncertain(predictions)
        is_novel = policy.is_novel(predictions)
        field_reason = input_reason or self._get_confounder_reason()
        results = []
        for row, (name, predicted_index) in enumerate(zip(names, predictions.predicted, strict=True)):
            possible_classes: tuple[str, ...] = ()
            review_reason = field_reason
            if not review_reason and (is_distant[row] or (is_novel[row] and not is_uncertain[row])):
                review_reason = ReviewReason("unfamiliar", UNFAMILIAR_MESSAGE)
            elif not review_reason and is_uncertain[row]:
                ranked_indices = [
                    predicted_index,
                    *(
                        class_index
                        for class_index in np.argsort(-probabilities[row])
                        if class_index != predicted_index
                    ),
                ]
                if not prediction_sets[row].all():
                    possible_classes = tuple(
                        self.classes[class_index]
                        for class_index in ranked_indices
                        if prediction_sets[row, class_index]
                    )
                review_reason = ReviewReason(
                    "uncertain",
                    self._format_uncertainty(
                        policy, probabilities[row], predicted_index, ranked_indices[1], possible_classes
                    ),
                )
            cause, message = review_reason or ReviewReason("", "")
            results.append(
                GradingResult(
                    name,
                    "review" if review_reason else "graded",
                    self.classes[predicted_index],
                    float(probabilities[row, predicted_index]),
                    message,
                    dict(zip(self.classes, probabilities[row].tolist(), strict=True)),
                    in_training=in_training,
                    cause=cause,
                    prediction_set=possible_classes,
                )
            )
        return results

    def find_similar_rows(self, vector: np.ndarray, count: int = 4) -> list[int]:
        """Return the `count` training rows nearest to `vector`, excluding those with machine labels."""
        return [
            int(row)
            for row in self.similarity_index.rank_by_distance(vector)
            if self.examples.origins[row] != "machine"
        ][:count]

    def _predict(self, values: np.ndarray) -> Predictions:
        if values.shape[1] != self.features.values.shape[1]:
            raise IncompatibleModelError(
                f"The model needs {self.features.values.shape[1]} features, not {values.shape[1]}."
            )
        return self.review_policy.compute_predictions(
            self.estimator, values, len(self.labels), lambda: self.similarity_index
        )

    def check_input_quality(self, properties: ImageProperties) -> ReviewReason | None:
        return self.review_policy.check_input_quality(self.quality_thresholds, self.recipe, properties)

    def _get_confounder_reason(self) -> ReviewReason | None:
        if not self.awaits_confirmation:
            return None
        return ReviewReason(
            "shortcut",
            f"The model may have learnt only {CONFOUNDER_DESCRIPTIONS[self.card.image_confounders[0].kind]}. It grades nothing by "
            "itself until a person confirms on its card that this is meant.",
        )

    def check_anomalies(self, result: GradingResult, patches: FieldTokens | None) -> GradingResult:
        """Return `result`, sent to review if the anomaly detector of its grade flags part of the field."""
        detector = self.anomaly_detectors.get(self.classes.index(result.grade))
        if detector is None or patches is None or result.cause not in ("", "uncertain", "unfamiliar"):
            return result
        anomalies = detector.detect_anomalies(patches)
        if not anomalies.anomalous_fraction or (
            result.cause == "unfamiliar" and anomalies.anomalous_fraction > _MAX_LOCAL_ANOMALY_FRACTION
        ):
            return result
        return replace(
            result,
            status="review",
            cause="unusual_area",
            reason=f"The outlined area ({max(anomalies.anomalous_fraction, 0.01):.0%} of the field) is unlike anything in the "
            f"{result.grade} fields that the model learnt from.",
            prediction_set=(),
            anomaly_masks=tuple(mask.to_bytes() for mask in anomalies.to_object_masks()),
        )

    def _format_uncertainty(
        self,
        policy: ReviewPolicy,
        probabilities: np.ndarray,
        predicted_index: int,
        runner_up_index: int,
        possible_classes: tuple[str, ...],
    ) -> str:
        runner_up_index = (
            self.classes.index(possible_classes[1]) if len(possible_classes) > 1 else runner_up_index
        )
        predicted_confidence, runner_up_confidence = map(
            format_confidence, probabilities[[predicted_index, runner_up_index]]
        )
        if np.isinf(policy.thresholds.min_confidence):
            message = (
                "Uncertain: the model was wrong too often in its tests to grade alone. It needs more labels."
            )
        elif len(possible_classes) == 1:
            return f"Uncertain: probably {possible_classes[0]} ({predicted_confidence}), but not sure enough to grade alone."
        else:
            message = (
                f"Uncertain: probably {self.classes[predicted_index]} ({predicted_confidence}), "
                f"but could be {self.classes[runner_up_index]} ({runner_up_confidence})."
            )
        if not possible_classes:
            return message
        excluded_classes = [name for name in self.classes if name not in possible_classes]
        if len(possible_classes) > _MAX_LISTED_CLASSES:
            return (
                f"{message} It is not {_join_alternatives(excluded_classes)}."
                if len(excluded_classes) <= _MAX_LISTED_CLASSES
                else message
            )
        return f"{message} It is {_join_alternatives(possible_classes)}, {f'not {_join_alternatives(excluded_classes)}' if len(excluded_classes) <= _MAX_LISTED_CLASSES else 'and no other'}."


def _join_alternatives(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
