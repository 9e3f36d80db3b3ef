"""The grader and settings that a directory or a project's batch passes to `build_analysis_config`."""

from cellqc.classification.model import Model
from cellqc.core.errors import InvalidParameterError
from cellqc.core.record_types import Batch
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS
from cellqc.io.source import LoadSettings
from cellqc.pipeline.config import AnalysisConfig, MeasurementSettings, build_analysis_config
from cellqc.pipeline.graders import Grader, ThresholdGrader, create_model_grader
from cellqc.pipeline.threshold_classifier import ThresholdRule
from cellqc.services.measurement.project import get_measurement_config, get_measurement_settings
from cellqc.services.projects.settings import get_load_settings
from cellqc.services.projects.templates import TEMPLATES, is_culture_project
from cellqc.services.training.models import get_model_load_settings, open_model
from cellqc.storage.project import Project

# The recipes of the templates whose images have no cells to measure.
_CELL_FREE_RECIPES = {
    recipe_name
    for template in TEMPLATES
    if not (template.has_cultures or template.segmenter_name)
    for recipe_name in (template.recipe, template.demo.recipe)
}


def build_directory_config(model: Model | None, *, include_measurements: bool = True) -> AnalysisConfig:
    """Return the configuration for files that are in no project: that of a new project with `model`."""
    grader = create_model_grader(model)
    has_cells = grader.recipe.regions or grader.recipe.name not in _CELL_FREE_RECIPES
    return build_analysis_config(
        grader,
        model.load_settings if model else DEFAULT_LOAD_SETTINGS,
        MeasurementSettings() if has_cells else None,
        include_measurements=include_measurements,
    )


def build_batch_config(project: Project, batch: Batch) -> AnalysisConfig:
    """Return the configuration for `batch`, from its own model or rule and the project's settings."""
    grader = _create_batch_grader(project, batch)
    is_measured = is_culture_project(project) or grader.requires_measurements
    settings = get_measurement_settings(project) if is_measured else None
    return build_analysis_config(grader, get_batch_load_settings(project, batch), settings)


def load_batch_model(project: Project, batch: Batch) -> Model | None:
    return None if batch.model_id is None else open_model(project, project.models.get(batch.model_id))


def get_batch_load_settings(project: Project, batch: Batch) -> LoadSettings:
    if batch.rule_id:
        return get_measurement_config(project).load_settings
    if batch.model_id is None:
        return get_load_settings(project)
    return get_model_load_settings(project, project.models.get(batch.model_id))


def _create_batch_grader(project: Project, batch: Batch) -> Grader:
    if batch.rule_id is None:
        return create_model_grader(load_batch_model(project, batch))
    rule = project.rules.get(batch.rule_id)
    if rule.segmenter_name != get_measurement_config(project).semantic_segmenter_name:
        raise InvalidParameterError(
            "The project's map has changed since this batch began. Grade the images again."
        )
    return ThresholdGrader(ThresholdRule(rule.grades, rule.thresholds))
