"""Measurement of one image, shared by directories and projects."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cellqc import registry
from cellqc.anomaly.detector import AnomalyDetector, AnomalyMap, get_reference_encoder
from cellqc.core.cache import build_cache_key
from cellqc.core.errors import (
    InvalidParameterError,
    LimitExceededError,
    NotAnImageError,
    UnreadableImageError,
    UnusableImageError,
)
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import FieldMeasurements
from cellqc.encoders.base import Encoder
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.provenance import build_provenance
from cellqc.extraction.token_sources import requires_encoding
from cellqc.features import measurements
from cellqc.io.region import ObjectMask
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.pipeline.measurement_result import Measured
from cellqc.registry import Part
from cellqc.segmentation.dispatch import (
    get_segmenter_encoder,
    select_semantic_segmenter,
    validate_segmenter_settings,
)
from cellqc.segmentation.semantic.result import SemanticSegmentation, SemanticSegmenter

# Part of the provenance. Increment it whenever a measurement changes.
VERSION = 2
MEASURING_STAGE = "Measuring"
IMAGE_ERRORS = (UnreadableImageError, UnusableImageError, LimitExceededError)


@dataclass(frozen=True)
class StoredMasks:
    """Object masks to measure instead of the segmenter's, because grades refer to them or a user edited
    them.
    """

    masks: tuple[bytes, ...]
    is_edited: bool = False


@dataclass(frozen=True, eq=False)
class MeasurementConfig:
    """All measurement settings. Without a `semantic_segmenter`, confluence is the coverage of the object
    masks.
    """

    segmenter: Part
    load_settings: LoadSettings
    semantic_segmenter: SemanticSegmenter | None = None
    # Fitted to healthy fields. Without it, no anomalous fraction is measured.
    anomaly_detector: AnomalyDetector | None = None

    @classmethod
    def create(
        cls,
        segmenter: Part,
        load_settings: LoadSettings,
        semantic_segmenter: SemanticSegmenter | None = None,
        anomaly_detector: AnomalyDetector | None = None,
    ) -> "MeasurementConfig":
        """Validate `segmenter` and return a configuration. A semantic `segmenter` supplies the default
        `semantic_segmenter`.
        """
        segmenter = replace(segmenter, name=registry.get_segmenter(segmenter.name).name)
        validate_segmenter_settings(segmenter, semantic_segmenter)
        return cls(
            segmenter,
            load_settings,
            semantic_segmenter or select_semantic_segmenter(segmenter),
            anomaly_detector,
        )

    def replace_segmenter(self, segmenter: Part) -> "MeasurementConfig":
        """Return a copy with `segmenter`. A `semantic_segmenter` that derives from its settings is
        rebuilt.
        """
        is_pixel_classifier = (
            self.semantic_segmenter is not None and self.semantic_segmenter.is_pixel_classifier
        )
        keeps_semantic_segmenter = (
            is_pixel_classifier or registry.get_segmenter(segmenter.name).semantic is None
        )
        return self.create(
            segmenter,
            self.load_settings,
            self.semantic_segmenter if keeps_semantic_segmenter else None,
            self.anomaly_detector,
        )

    @property
    def object_type(self) -> str:
        entry = registry.get_segmenter(self.segmenter.name)
        return entry.object_type if entry.is_measurable else "objects"

    @cached_property
    def provenance(self) -> str:
        """A hash of everything that determines the measurements, except the image."""
        segmentation_provenance = build_provenance(
            self.load_settings, self.segmenter, semantic_segmenter=self.semantic_segmenter
        )
        return build_cache_key(VERSION, segmentation_provenance, self._anomaly_detector_provenance)

    @cached_property
    def semantic_segmenter_name(self) -> str:
        """The title of `semantic_segmenter`, with a hash prefix that makes it unique."""
        if self.semantic_segmenter is None:
            return "no map"
        return f"{self.semantic_segmenter.title} ({build_cache_key(self.semantic_segmenter.provenance)[:6]})"

    @cached_property
    def description(self) -> str:
        """The text of the tables' `settings` column."""
        parts = [self.semantic_segmenter_name] if self.semantic_segmenter else []
        if self.segmenter.name != registry.DEFAULT_SEGMENTER:
            parts.append(f"finder {self.segmenter.name}")
        default_settings = vars(LoadSettings())
        changed_settings = {
            name: value for name, value in vars(self.load_settings).items() if value != default_settings[name]
        }
        if changed_settings.pop("reader_version", None):
            parts.append("files read as in release 0.1.0")
        parts += [
            f"{name.replace('_', ' ')} {value}"
            for name, value in (self.segmenter.settings | changed_settings).items()
        ]
        if self.anomaly_detector:
            parts.append(f"unusual against {self.anomaly_detector.field_count} healthy fields")
        return "; ".join(parts)

    def list_required_encoders(self, sources: Iterable[ImageSource]) -> list[Encoder]:
        """Return the encoders that measuring `sources` will run."""
        readable_sources = [source for source in sources if not source.problem]
        object_semantic_segmenter = select_semantic_segmenter(self.segmenter, self.semantic_segmenter)
        token_encoders = [
            semantic_segmenter.encoder
            for semantic_segmenter in (self.semantic_segmenter, object_semantic_segmenter)
            if semantic_segmenter and semantic_segmenter.encoder
        ]
        if self.anomaly_detector:
            token_encoders.append(get_reference_encoder())
        encoders = [
            token_encoder
            for token_encoder in dict.fromkeys(token_encoders)
            if requires_encoding(readable_sources, token_encoder)
        ]
        # A segmenter that is not semantic runs its encoder itself, so precomputed tokens do not replace it.
        if (
            readable_sources
            and object_semantic_segmenter is None
            and (encoder := get_segmenter_encoder(self.segmenter))
        ):
            encoders.append(encoder)
        return encoders

    def install_encoders(
        self, sources: Iterable[ImageSource], progress: ProgressCallback = ignore_progress
    ) -> None:
        """Install the encoders that `sources` need. Raises `WeightsUnavailableError` if one cannot be obtained."""
        for encoder in self.list_required_encoders(sources):
            encoder.install(progress=progress)

    def get_segmentation(self, cached_image: CachedImage) -> SemanticSegmentation | None:
        return cached_image.get_segmentation(self.semantic_segmenter) if self.semantic_segmenter else None

    def get_object_masks(
        self, cached_image: CachedImage, stored_masks: StoredMasks | None = None
    ) -> list[ObjectMask]:
        return list(
            map(
                ObjectMask.from_bytes,
                stored_masks.masks
                if stored_masks
                else cached_image.get_object_masks(self.segmenter, self.semantic_segmenter),
            )
        )

    def detect_anomalies(self, cached_image: CachedImage) -> AnomalyMap | None:
        if (anomaly_detector := self.anomaly_detector) is None:
            return None

        def compute_serialized_anomalies() -> bytes:
            anomalies = anomaly_detector.detect_anomalies(cached_image.get_tokens(get_reference_encoder()))
            dimensions = [*anomalies.shape, *anomalies.visible.shape]
            return np.concatenate(
                [dimensions, anomalies.scores.ravel(), anomalies.visible.ravel()], dtype="<f4"
            ).tobytes()

        flat_values = np.frombuffer(
            cached_image.get_or_compute(
                compute_serialized_anomalies, "unusual", self._anomaly_detector_provenance
            ),
            "<f4",
        )
        height, width, *grid_shape = map(int, flat_values[:4])
        anomaly_scores, visible = flat_values[4:].reshape(2, *grid_shape)
        return AnomalyMap(anomaly_scores, visible > 0, (height, width))

    def measure_image(
        self,
        cached_image: CachedImage,
        stored_masks: StoredMasks | None = None,
        on_measured: Callable[[Measured], None] | None = None,
    ) -> Measured:
        """Measure the image and call `on_measured` with the result. `IMAGE_ERRORS` from either give a
        failed result.
        """
        source, stored_masks_key = (
            cached_image.source,
            stored_masks and (stored_masks.is_edited, [mask.hex() for mask in stored_masks.masks]),
        )
        if source.problem:
            return self._create_failed_result(source, source.reason, source.problem == "skipped")
        try:
            serialized = cached_image.get_or_compute(
                lambda: self._compute_measurements(cached_image, stored_masks).to_bytes(),
                "measures",
                self.provenance,
                stored_masks_key,
            )
            measured = replace(
                Measured.from_bytes(serialized, source.name, self.description), note=source.note
            )
            if on_measured:
                on_measured(measured)
        except IMAGE_ERRORS as error:
            return self._create_failed_result(
                source, str(error), isinstance(error, NotAnImageError | UnusableImageError)
            )
        return measured

    def _create_failed_result(self, source: ImageSource, problem: str, is_skipped: bool) -> Measured:
        return Measured(
            source.name,
            FieldMeasurements(problem=problem),
            is_skipped=is_skipped,
            settings_description=self.description,
        )

    def _compute_measurements(self, cached_image: CachedImage, stored_masks: StoredMasks | None) -> Measured:
        image, object_masks = cached_image.image, self.get_object_masks(cached_image, stored_masks)
        object_measurements = measurements.measure_field(
            image, object_masks, is_transmitted_light=self.object_type == "colonies"
        )
        field_measurements = FieldMeasurements(object_measurements.confluence, colonies=len(object_masks))
        differentiated_fractions: Sequence[float | None] = [None] * len(object_masks)
        if segmentation := self.get_segmentation(cached_image):
            field_measurements = field_measurements._replace(
                confluence=segmentation.confluence,
                colony_share=segmentation.colony_fraction,
                differentiated=segmentation.differentiated_fraction,
                unsure=segmentation.is_uncertain,
            )
            differentiated_fractions = [
                segmentation.compute_differentiated_fraction(mask) for mask in object_masks
            ]
        if anomalies := self.detect_anomalies(cached_image):
            field_measurements = field_measurements._replace(unusual=anomalies.anomalous_fraction)
        measured = Measured(
            "",
            field_measurements,
            object_measurements.values,
            tuple(differentiated_fractions),
            image.shape,
            image.pixel_size_um,
        )
        return replace(measured, is_edited=bool(stored_masks and stored_masks.is_edited))

    @cached_property
    def _anomaly_detector_provenance(self) -> object:
        return self.anomaly_detector and self.anomaly_detector.get_provenance(get_reference_encoder())


def validate_pixel_size(pixel_size_um: float) -> None:
    if not 0 < pixel_size_um < math.inf:
        raise InvalidParameterError("The pixel size must be above 0 µm.")


def select_segmenter_name(
    graded_segmenter: Part | None, load_settings: LoadSettings, colony_segmenter_name: str
) -> str:
    """Return the name of `graded_segmenter` if its objects are measurable, or else that of the default
    segmenter.
    """
    if graded_segmenter and registry.get_segmenter(graded_segmenter.name).is_measurable:
        return graded_segmenter.name
    return (
        registry.CELL_SEGMENTER if load_settings.nucleus and load_settings.protein else colony_segmenter_name
    )
