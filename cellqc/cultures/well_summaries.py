"""Aggregate the fields of a well in one scan into measurements, grade counts and a verdict."""

from collections.abc import Callable, Iterable, Mapping

import pandas as pd

from cellqc.core.types import FinalGrade
from cellqc.cultures.criteria import LabCriteria, decide_verdict, describe_finding, is_known

MEASUREMENT_COLUMNS = ["confluence", "colony_share", "differentiated", "unusual"]
# Prefixed to a class name, gives the column with that class's fraction of a well's final grades.
CLASS_FRACTION_PREFIX = "share_"
_KEY_COLUMNS = ["culture", "scan"]
_COUNT_COLUMNS = ["graded", "bad", "in_review", "could_be_bad", "by_colony"]


def summarize_wells(
    fields: pd.DataFrame,
    final_grades: Iterable[FinalGrade],
    criteria: LabCriteria,
    get_current_class_names: Callable[[int | None], Mapping[str, str]] = lambda batch_id: {},
) -> pd.DataFrame:
    """Return one summary row for each culture and scan in `fields`.

    `fields` has the columns "image", "culture", "scan", "line", "operator", `MEASUREMENT_COLUMNS` and
    "unsure", which is missing for an unmeasured field. `get_current_class_names` takes a batch id and maps
    the class names of that batch's model to their current names.
    """
    fields = fields.astype(dict.fromkeys([*MEASUREMENT_COLUMNS, "unsure"], float))
    # A well's differentiated fraction is the mean over its fields, weighted by cell area.
    cell_area = fields.confluence.clip(lower=1e-9).where(fields.differentiated.notna())
    wells = fields.assign(cells=cell_area, differentiated=fields.differentiated * cell_area).groupby(
        _KEY_COLUMNS
    )
    summaries = (
        wells[["confluence", "colony_share", "unusual"]].mean().join(wells[["line", "operator"]].last())
    )
    summaries = summaries.assign(
        images=wells.size(), measured=wells.unsure.count(), unsure=wells.unsure.sum()
    )
    summaries["differentiated"] = wells.differentiated.sum(min_count=1) / wells.cells.sum()
    summaries = _join_grade_counts(
        summaries, fields, _tabulate_grades(final_grades, criteria, get_current_class_names), criteria
    ).reset_index()
    summary_rows, bad_classes = (
        list(summaries[["line", "differentiated", "unsure", *_COUNT_COLUMNS]].itertuples()),
        criteria.bad_classes,
    )
    verdicts = [
        decide_verdict(
            summary, criteria.get_for_line(summary.line), criteria.max_bad_fraction if bad_classes else None
        )
        for summary in summary_rows
    ]
    findings = [
        describe_finding(summary, " or ".join(bad_classes))
        if bad_classes or is_known(summary.differentiated)
        else ""
        for summary in summary_rows
    ]
    return summaries.assign(verdict=pd.array(verdicts, str), finding=pd.array(findings, str))


def sort_oldest_first(well_summaries: pd.DataFrame) -> pd.DataFrame:
    """Sort by time, keeping each vessel's scans in rank order even if copying changed their file dates."""
    summaries = well_summaries.sort_values("rank", kind="stable")
    summaries = summaries.assign(
        since=pd.to_datetime(summaries.clock, format="ISO8601").groupby(summaries.vessel).cummax()
    )
    return (
        summaries.sort_values(["since", "vessel", "rank", "well"])
        .drop(columns="since")
        .reset_index(drop=True)
    )


def _tabulate_grades(
    final_grades: Iterable[FinalGrade],
    criteria: LabCriteria,
    get_current_class_names: Callable[[int | None], Mapping[str, str]],
) -> pd.DataFrame:
    acceptable_classes = set(criteria.classes) - set(criteria.bad_classes)

    def can_be_bad(final_grade: FinalGrade) -> bool:
        # A spot check must not reveal its predicted grade.
        if final_grade.result.spot_check or not final_grade.result.prediction_set:
            return True
        return (
            not {
                get_current_class_names(final_grade.batch_id).get(name, name)
                for name in final_grade.result.prediction_set
            }
            <= acceptable_classes
        )

    rows = [
        (
            final_grade.result.image_id,
            final_grade.grade,
            1,
            final_grade.grade in criteria.bad_classes,
            is_waiting,
            is_waiting and can_be_bad(final_grade),
            final_grade.object_number > 0,
        )
        for final_grade in final_grades
        # Fields in which no colony was found are not counted.
        if (is_waiting := final_grade.state == "waiting" and final_grade.result.cause != "nothing_found")
        or final_grade.grade
    ]
    return pd.DataFrame(rows, columns=["image", "grade", *_COUNT_COLUMNS])


def _join_grade_counts(
    summaries: pd.DataFrame, fields: pd.DataFrame, grade_table: pd.DataFrame, criteria: LabCriteria
) -> pd.DataFrame:
    if grade_table.empty:
        return summaries.assign(grade="", **dict.fromkeys(_COUNT_COLUMNS, 0))
    graded_fields = grade_table.merge(fields[["image", *_KEY_COLUMNS]])
    class_counts = (
        graded_fields[graded_fields.grade != ""]
        .groupby([*_KEY_COLUMNS, "grade"])
        .size()
        .unstack(fill_value=0)
    )
    # Ties for the most common grade go to a bad class.
    class_counts = class_counts.reindex(
        columns=sorted(criteria.classes, key=lambda class_name: class_name not in criteria.bad_classes),
        fill_value=0,
    )
    class_fractions = class_counts.div(class_counts.sum(axis=1), axis=0)[list(criteria.classes)].add_prefix(
        CLASS_FRACTION_PREFIX
    )
    class_fractions["grade"] = class_counts.idxmax(axis=1) if len(class_counts) else ""
    summaries = summaries.join(graded_fields.groupby(_KEY_COLUMNS)[_COUNT_COLUMNS].sum()).join(
        class_fractions
    )
    return summaries.fillna({"grade": "", **dict.fromkeys(_COUNT_COLUMNS, 0)}).astype(
        dict.fromkeys(_COUNT_COLUMNS, int)
    )
