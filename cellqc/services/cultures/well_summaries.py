"""A project's well summaries: a row per well and scan, with its measurements, grades and verdict."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import pandas as pd

from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.types import FinalGrade
from cellqc.cultures.criteria import CultureCriteria, LabCriteria
from cellqc.cultures.well_summaries import (
    CLASS_FRACTION_PREFIX,
    MEASUREMENT_COLUMNS,
    sort_oldest_first,
    summarize_wells,
)
from cellqc.cultures.wells import SampleGrade, format_grade_counts
from cellqc.metadata.tables import normalize_text
from cellqc.services.measurement.project import MeasurementService, get_outdated_image_ids
from cellqc.services.projects.classes import get_bad_classes, set_bad_classes
from cellqc.services.projects.templates import is_culture_project
from cellqc.services.writes import write_service
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import Project


def get_lab_criteria(project: Project) -> LabCriteria:
    stored_by_line = CultureRepository(project.database).get_criteria_by_line()
    # Until the lab sets criteria, the thresholds of its grading rule apply.
    rule = project.rules.get_latest()
    if stored_default := stored_by_line.pop("", None):
        default_criteria = _decode_criteria(stored_default)
    else:
        default_criteria = (
            CultureCriteria(cleanup_threshold=rule.thresholds[0], discard_threshold=rule.thresholds[-1])
            if rule
            else CultureCriteria()
        )
    criteria_by_line = {
        line: _decode_criteria(criteria) for line, criteria in stored_by_line.items() if criteria
    }
    class_name_lists = tuple(project.classes.list_names()), tuple(get_bad_classes(project))
    return LabCriteria(
        *class_name_lists, project.settings.max_bad_fraction, default_criteria, criteria_by_line
    )


def list_outdated_well_images(project: Project) -> list[int]:
    """Return the ids of the images in wells that are unmeasured, or were measured with other settings."""
    return CultureRepository(project.database).filter_placed_image_ids(get_outdated_image_ids(project))


@write_service
def remeasure_images(
    project: Project, image_ids: Sequence[int], author: str, progress: ProgressCallback = ignore_progress
) -> None:
    """Measure images with the current settings, in this process."""
    MeasurementService(project).measure_and_store(image_ids, progress)


@write_service
def set_line_criteria(project: Project, line: str, criteria: CultureCriteria | None, author: str) -> None:
    """Set the acceptance criteria of `line`. None restores the default criteria."""
    CultureRepository(project.database).set_criteria(
        normalize_text(line), _encode_criteria(criteria) if criteria else {}, author
    )


@write_service
def set_grade_criterion(
    project: Project, bad_class_names: Sequence[str], max_bad_fraction: float, author: str
) -> None:
    """Set which grades count against a well, and the largest fraction of its fields that may have them."""
    with project.database.transaction():
        project.update_settings(max_bad_fraction=max_bad_fraction)
        # Unchanged names are not stored, so that suggested ones go on following the project's classes.
        if list(bad_class_names) != get_bad_classes(project):
            set_bad_classes(project, bad_class_names, author)


def get_well_summaries(
    project: Project,
    cultures: pd.DataFrame | None = None,
    last_only: bool = False,
    grades: Iterable[FinalGrade] | None = None,
    verdict_only: bool = False,
) -> pd.DataFrame:
    """Return the well summaries of `cultures`, which are rows of `get_cultures`, or of all, oldest first.

    Each image counts with its newest grades, unless `grades` overrides them. With `verdict_only`, grades
    are not loaded for wells whose measured differentiated fraction decides the verdict.
    """
    repository = CultureRepository(project.database)
    fields = repository.get_field_table(None if cultures is None else cultures.index.tolist(), last_only)
    if not is_culture_project(project):
        fields[MEASUREMENT_COLUMNS] = None
    final_grades = list(grades or ())
    if repository.has_grades():
        decided_culture_ids = fields.culture[fields.differentiated.notna() & verdict_only]
        needed_image_ids = set(fields.image[~fields.culture.isin(decided_culture_ids)])
        final_grades += project.grades.list_latest(
            needed_image_ids - {final_grade.result.image_id for final_grade in final_grades}
        )

    @cache
    def get_batch_class_names(batch_id: int | None) -> Mapping[str, str]:
        model_id = batch_id and project.results.get_batch(batch_id).model_id
        return project.models.get_current_class_names(model_id) if model_id else {}

    rows = summarize_wells(fields, final_grades, get_lab_criteria(project), get_batch_class_names).join(
        repository.get_scan_table(), on="scan"
    )
    selected_cultures = repository.get_culture_table() if cultures is None else cultures
    return sort_oldest_first(
        rows.join(selected_cultures.drop(columns=["line", "operator"]), on="culture", how="inner")
    )


def build_well_rows(project: Project, well_summaries: pd.DataFrame) -> list[dict[str, Any]]:
    """Convert `well_summaries` to rows of the wells table. Non-culture projects have no measurement or
    passage columns.
    """
    fraction_columns = [name for name in well_summaries if name.startswith(CLASS_FRACTION_PREFIX)]
    table = (
        well_summaries.assign(imaged=well_summaries.clock.str[:16])
        if len(well_summaries)
        else well_summaries.assign(imaged="")
    )
    return convert_to_records(
        table.round(dict.fromkeys([*MEASUREMENT_COLUMNS, *fraction_columns], 4))[
            [*list_well_columns(project), *fraction_columns]
        ]
    )


def build_image_rows(project: Project) -> list[dict[str, Any]]:
    """Return a row for each image, with its location, measurements and newest grade."""
    location_columns = [
        "plate",
        "well",
        "site",
        "channel",
        "time",
        "line",
        *["passage"] * is_culture_project(project),
        "operator",
    ]
    measurements_by_image, measurement_columns = (
        project.measurements.get_by_image(),
        MEASUREMENT_COLUMNS if is_culture_project(project) else [],
    )
    grades: dict[int | None, list[SampleGrade]] = defaultdict(list)
    for final_grade in project.grades.list_latest():
        if final_grade.state != "ungraded":
            grades[final_grade.result.image_id].append(
                SampleGrade(
                    final_grade.result.sample_id or 0,
                    final_grade.class_or_state,
                    final_grade.state == "waiting",
                )
            )
    return [
        {"file": location.path}
        | {name: getattr(location, name) for name in location_columns}
        | {
            name: getattr(measurements_by_image.get(location.image), name, None)
            for name in measurement_columns
        }
        | {"grade": format_grade_counts(grades[location.image])}
        for location in PlacementRepository(project.database).list_locations()
    ]


def list_well_columns(project: Project) -> list[str]:
    culture_columns = (
        ["passage", "operator", *MEASUREMENT_COLUMNS] if is_culture_project(project) else ["operator"]
    )
    verdict_columns = ["verdict", "finding", "grade", "images", "graded", "in_review", "imaged"]
    return ["plate", "well", "time", "line", *culture_columns, *verdict_columns]


def convert_to_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `table` as dicts of plain values, with None for missing ones."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _encode_criteria(criteria: CultureCriteria) -> dict[str, float]:
    return {
        "passage_at": criteria.passage_confluence,
        "clean_above": criteria.cleanup_threshold,
        "discard_above": criteria.discard_threshold,
        "slowest_doubling_hours": criteria.max_doubling_hours,
        "most_days_unseen": criteria.max_days_between_scans,
    }


def _decode_criteria(stored: Mapping[str, float]) -> CultureCriteria:
    return CultureCriteria(
        passage_confluence=stored["passage_at"],
        cleanup_threshold=stored["clean_above"],
        discard_threshold=stored["discard_above"],
        max_doubling_hours=stored["slowest_doubling_hours"],
        max_days_between_scans=stored["most_days_unseen"],
    )
