"""Which of a project's measurements separate its grades."""

from typing import Any

from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.types import LabelOrigin
from cellqc.evaluation.separation import Separation, measure_separation
from cellqc.features.measurements import MEASUREMENT_NAMES
from cellqc.registry import Part, Recipe
from cellqc.services.inputs.project_data import build_project_dataset
from cellqc.services.projects.settings import get_project_recipe
from cellqc.storage.project import Project

SEPARATION_KIND = "separation"
# These describe a colony's position, not its health.
POSITIONAL_MEASUREMENTS = ("centre_offset", "orientation")
# An accepted suggestion repeats a model's prediction, so it is not independent evidence.
UNPROMPTED_ORIGINS: tuple[LabelOrigin, ...] = ("person",)


def compute_grade_separation(project: Project, progress: ProgressCallback = ignore_progress) -> int:
    """Rank the measurements by how well they separate each grade from the rest.

    Store the rankings and the values as a project record, and return its id.
    """
    revision = project.labels.get_revision()
    segmenter = get_project_recipe(project).regions
    recipe = Recipe(
        "measurements", "Measurements", (Part("measurements"),), Part("kernel-ridge"), regions=segmenter
    )
    dataset = build_project_dataset(project, recipe, progress, origins=UNPROMPTED_ORIGINS)
    dataset.validate_for_scoring()
    columns = {
        name: dataset.features.values[:, column_index]
        for column_index, name in enumerate(MEASUREMENT_NAMES)
        if name not in POSITIONAL_MEASUREMENTS
    }
    ranking_by_grade = {}
    for class_index, grade in enumerate(dataset.classes):
        progress("Drawing intervals", class_index, len(dataset.classes))
        rows: list[dict[str, Any]] = [
            _encode_separation(
                name, measure_separation(values, dataset.labels == class_index, dataset.groups)
            )
            for name, values in columns.items()
        ]
        ranking_by_grade[grade] = sorted(rows, key=lambda row: -row["auc"])
    record = {
        "revision": revision,
        "whole_fields": segmenter is None,
        "ranked": ranking_by_grade,
        "labels": [dataset.classes[class_index] for class_index in dataset.labels],
        "values": {name: values.tolist() for name, values in columns.items()},
        "notes": [dataset.grouping, *dataset.notes],
    }
    return project.records.add(SEPARATION_KIND, SEPARATION_KIND, record)


def get_latest_separation(project: Project) -> dict[str, Any] | None:
    """Return the newest record that `compute_grade_separation` stored."""
    return project.records.get_latest_body(SEPARATION_KIND)


def is_separation_current(project: Project, record: dict[str, Any]) -> bool:
    """Return whether the project's labels and class names are still those that `record` was computed from."""
    return record["revision"] == project.labels.get_revision() and set(record["ranked"]) <= set(
        project.classes.list_names()
    )


def _encode_separation(measurement: str, result: Separation) -> dict[str, Any]:
    return {
        "measurement": measurement,
        "auc": result.auc,
        "interval": result.interval,
        "higher": result.higher,
        "fisher": result.fisher,
    }
