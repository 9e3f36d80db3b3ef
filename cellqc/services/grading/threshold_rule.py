"""A project's threshold rules."""

from collections.abc import Iterable

from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.types import GradingResult
from cellqc.pipeline.threshold_classifier import NO_DIFFERENTIATED_CLASS_MESSAGE, ThresholdRule
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.projects.classes import get_bad_classes
from cellqc.services.writes import write_service
from cellqc.storage.project import Project
from cellqc.storage.rules import GradingRuleRecord


def describe_rule(saved_rule: GradingRuleRecord) -> str:
    """Return the text that names the rule as the source of a batch's results."""
    description = ThresholdRule(saved_rule.grades, saved_rule.thresholds).description
    return f"the rule “{description}” on the differentiated share from {saved_rule.segmenter_name}"


def get_project_rule(project: Project) -> ThresholdRule:
    """Return the last saved rule, or else the default thresholds with the project's classes."""
    if saved_rule := project.rules.get_latest():
        return ThresholdRule(saved_rule.current_grades, saved_rule.thresholds)
    default_rule, class_names, bad_names = (
        ThresholdRule(),
        project.classes.list_names(),
        get_bad_classes(project),
    )
    if len(class_names) not in (2, 3) or not bad_names:
        return default_rule
    grades = tuple(sorted(class_names, key=lambda name: name in bad_names))
    return ThresholdRule(grades, default_rule.thresholds[-(len(grades) - 1) :])


def can_grade_by_rule(project: Project) -> bool:
    """Return whether the project's semantic segmenter has a differentiated class."""
    semantic_segmenter = MeasurementService(project).config.semantic_segmenter
    return semantic_segmenter is not None and any(
        segmentation_class.role == "differentiated" for segmentation_class in semantic_segmenter.classes
    )


@write_service
def save_rule(project: Project, rule: ThresholdRule, author: str) -> GradingRuleRecord:
    """Store `rule` with the name of the current semantic segmenter. Grades that the project lacks become
    classes.
    """
    rule.validate()
    rules, segmenter_name = project.rules, MeasurementService(project).config.semantic_segmenter_name
    with project.database.transaction():
        latest_rule = rules.get_latest()
        if latest_rule and (latest_rule.segmenter_name, latest_rule.grades, latest_rule.thresholds) == (
            segmenter_name,
            rule.grades,
            rule.thresholds,
        ):
            return latest_rule
        return rules.add(
            [project.classes.add(name) for name in rule.grades], rule.thresholds, segmenter_name, author
        )


@write_service
def activate_rule(project: Project, rule: ThresholdRule | None, author: str) -> None:
    """Grade new batches by this rule or, with None, by the active model again."""
    if rule and not can_grade_by_rule(project):
        raise InvalidParameterError(NO_DIFFERENTIATED_CLASS_MESSAGE)
    project.rules.activate(save_rule(project, rule, author).id if rule else None, author)


def get_active_rule(project: Project) -> ThresholdRule | None:
    """Return the rule that grades new batches, or None."""
    saved_rule = project.rules.get_active()
    return ThresholdRule(saved_rule.current_grades, saved_rule.thresholds) if saved_rule else None


def compute_rule_results(
    project: Project, rule: ThresholdRule, images: Iterable[int], progress: ProgressCallback = ignore_progress
) -> dict[int, GradingResult]:
    """Return the rule's result by image id. Outdated images are measured, but nothing is stored."""
    measurement_service, image_ids = MeasurementService(project), list(images)
    measurements = measurement_service.get_field_measurements(image_ids)
    for measured, image_id in measurement_service.compute_measurements(
        measurement_service.get_outdated_image_ids(image_ids), progress
    ):
        measurements[image_id] = measured.field_measurements
    return {
        image_record.id: rule.grade_field(image_record.name, measurements[image_record.id])
        for image_record in project.samples.list_images(measurements)
    }
