"""The configuration of an analysis, which is built in the same way for a directory and a project."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cellqc import registry
from cellqc.anomaly.detector import AnomalyDetector
from cellqc.io.source import LoadSettings
from cellqc.pipeline.graders import Grader
from cellqc.pipeline.measurement import MeasurementConfig, select_segmenter_name
from cellqc.registry import Part
from cellqc.segmentation.dispatch import remove_semantic_settings, select_semantic_segmenter
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap


@dataclass(frozen=True, eq=False)
class MeasurementSettings:
    """The user's choices for measuring. The defaults are those of a new project."""

    # The colony segmenter, used unless the grader has its own segmenter.
    colony_segmenter_name: str = registry.DEFAULT_SEGMENTER
    # The segmenter to use if the grader grades whole fields. None means colonies, or cells for stained
    # images.
    object_segmenter: Part | None = None
    # By segmenter name, parameters that replace those in the grader's recipe.
    segmenter_parameters: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    # Replaces the pretrained segmenter.
    pixel_classifier: PaintedMap | None = None
    anomaly_detector: AnomalyDetector | None = None
    # A segmenter to use exactly as given, instead of the three segmenter settings above.
    explicit_segmenter: Part | None = None


@dataclass(frozen=True, eq=False)
class AnalysisConfig:
    """Everything that decides an input's results. Create it with `build_analysis_config`."""

    grader: Grader
    load_settings: LoadSettings
    # None where the inputs have no cells to measure.
    measurement_config: MeasurementConfig | None
    # If False, `measurement_config` serves only to check the segmentation, which changes no result.
    include_measurements: bool


def build_analysis_config(
    grader: Grader,
    load_settings: LoadSettings,
    measurement_settings: MeasurementSettings | None,
    *,
    include_measurements: bool = True,
) -> AnalysisConfig:
    """Return the configuration. With `measurement_settings=None`, nothing is segmented or measured."""
    measurement_config = None
    if measurement_settings and grader.reads_images:
        measurement_config = build_measurement_config(
            grader.recipe.regions, load_settings, measurement_settings
        )
    return AnalysisConfig(
        grader, load_settings, measurement_config, include_measurements or grader.requires_measurements
    )


def build_measurement_config(
    graded_segmenter: Part | None, load_settings: LoadSettings, settings: MeasurementSettings
) -> MeasurementConfig:
    """Return the configuration that measures the objects of `graded_segmenter` or, for whole fields, their
    colonies.
    """
    pixel_classifier, anomaly_detector = settings.pixel_classifier, settings.anomaly_detector
    if settings.explicit_segmenter:
        return MeasurementConfig.create(
            settings.explicit_segmenter, load_settings, pixel_classifier, anomaly_detector
        )
    graded_segmenter = graded_segmenter or settings.object_segmenter
    segmenter_name = select_segmenter_name(graded_segmenter, load_settings, settings.colony_segmenter_name)
    recipe_parameters = (
        graded_segmenter.settings if graded_segmenter and graded_segmenter.name == segmenter_name else {}
    )
    segmenter = Part(segmenter_name, settings.segmenter_parameters.get(segmenter_name, recipe_parameters))
    entry = registry.get_segmenter(segmenter_name)
    if entry.object_type != "colonies":
        return MeasurementConfig.create(segmenter, load_settings)
    if pixel_classifier and entry.accepts_pixel_classifier:
        segmenter = remove_semantic_settings(segmenter)
    # A segmenter that is not semantic gives only the objects, and the project's colony segmenter gives the
    # confluence.
    semantic_segmenter = select_semantic_segmenter(
        segmenter if entry.semantic else Part(settings.colony_segmenter_name), pixel_classifier
    )
    return MeasurementConfig.create(
        segmenter, load_settings, semantic_segmenter, anomaly_detector if semantic_segmenter else None
    )
