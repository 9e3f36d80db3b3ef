"""The record of one line at one passage, for a supervisor to approve. An approved version never changes."""

import json
import math
from base64 import b64encode
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import pandas as pd

from cellqc.core.errors import InvalidParameterError
from cellqc.core.record_types import Batch
from cellqc.core.timestamps import get_utc_timestamp, to_local_time
from cellqc.core.types import FinalGrade
from cellqc.cultures.criteria import is_known
from cellqc.cultures.types import SignedRecord
from cellqc.reports.html import render_page
from cellqc.reports.plates import render_time_series_chart
from cellqc.services.cultures.field_selection import rank_fields_by_severity
from cellqc.services.cultures.today import fit_growth_curves, format_well_title
from cellqc.services.cultures.well_summaries import convert_to_records, get_lab_criteria, get_well_summaries
from cellqc.services.grading.grader import get_grader_name
from cellqc.services.measurement.overlays import get_overlay_legend
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.writes import write_service
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import Project

# Further cultures are listed without an image, so that the file stays small enough to email.
MAX_ILLUSTRATED_CULTURES = 24
_FIGURE_SIDE_PX = 800


@dataclass(frozen=True)
class RecordDraft:
    """The current, unapproved contents of a record."""

    line: str
    passage: str
    image_ids: list[int]
    well_summaries: pd.DataFrame
    contents: dict[str, Any]

    @property
    def digest(self) -> str:
        return sha256(json.dumps(self.contents, sort_keys=True).encode()).hexdigest()


def list_record_subjects(project: Project) -> list[tuple[str, str]]:
    """Return each line and passage that has images or an approved record, newest first."""
    repository = CultureRepository(project.database)
    cultures = repository.get_culture_table().query("line != ''")
    cultures = cultures[cultures.index.isin(repository.list_imaged_culture_ids())]
    approved_subjects = [(record.line, record.passage) for record in repository.list_signed_records()]
    return list(
        dict.fromkeys([*zip(cultures.line[::-1], cultures.passage[::-1], strict=True), *approved_subjects])
    )


def list_record_versions(project: Project, line: str, passage: str) -> list[SignedRecord]:
    """Return the approved versions of a record, newest first."""
    return [
        record
        for record in CultureRepository(project.database).list_signed_records()
        if record[:2] == (line, passage)
    ]


def get_approved_html(project: Project, record: SignedRecord) -> str:
    """Return the document exactly as it was when `record` was approved."""
    return CultureRepository(project.database).get_signed_html(record)


def build_record_draft(project: Project, line: str, passage: str) -> RecordDraft:
    cultures = CultureRepository(project.database).get_culture_table()
    subject_cultures = cultures[(cultures.line == line) & (cultures.passage == passage)]
    well_summaries, placements = (
        get_well_summaries(project, subject_cultures),
        PlacementRepository(project.database),
    )
    doubling_by_culture = fit_growth_curves(project, [line]).doubling_hours
    done_change_ids = {
        int(change_id) for id_list in subject_cultures.ticks for change_id in id_list.split(",") if change_id
    }
    changes = {
        entry.id: entry
        for entry in placements.list_changes(
            "action", change_ids=done_change_ids | set(subject_cultures.started_by.dropna())
        )
    }
    culture_entries = []
    for culture_id, scans in well_summaries.groupby("culture", sort=False):
        culture, scan_rows = (
            subject_cultures.loc[culture_id],
            convert_to_records(scans.round(4)[["time", "images", "confluence", "finding", "verdict"]]),
        )
        culture_entries.append(
            {
                "title": format_well_title(culture),
                "seeded": culture.seeded,
                "operator": scans.operator.iloc[-1],
            }
            | {"origin": changes[culture.started_by].title if culture.started_by in changes else ""}
            | {
                "doubling_hours": round(hours)
                if is_known(hours := doubling_by_culture.get(culture_id))
                else None
            }
            | {"scans": scan_rows, "last": scan_rows[-1]}
        )
    image_ids = sorted(
        {location.image for location in placements.list_culture_locations(subject_cultures.index)}
    )
    final_grades = project.grades.list_latest(image_ids)
    history = [(entry.time, entry.author, entry.title, entry.note) for entry in changes.values()]
    history += [
        (
            final_grade.answer.time,
            final_grade.answer.author,
            _describe_review(final_grade),
            final_grade.answer.note,
        )
        for final_grade in final_grades
        if final_grade.answer
    ]
    methods = [
        f"Measured with: {description}"
        for description in set(project.measurements.get_config_descriptions(image_ids).values())
    ]
    batches = map(
        project.results.get_batch,
        {final_grade.batch_id for final_grade in final_grades if final_grade.batch_id},
    )
    contents = {
        "cultures": culture_entries,
        "limits": get_lab_criteria(project).describe([line], well_summaries),
        "methods": sorted([*methods, *{_describe_grader(project, batch) for batch in batches}]),
        "history": sorted(history),
        "images": sorted(
            image_record.content_hash for image_record in project.samples.list_images(image_ids)
        ),
    }
    return RecordDraft(line, passage, image_ids, well_summaries, contents)


def _describe_review(final_grade: FinalGrade) -> str:
    subject = final_grade.result.file + f" #{final_grade.object_number}" * bool(final_grade.object_number)
    suggestion_text = f" The model said {final_grade.suggestion}." if final_grade.suggestion else ""
    return f"Graded {subject} as {final_grade.class_or_state}.{suggestion_text}"


def _describe_grader(project: Project, batch: Batch) -> str:
    hash_text = (
        f", whose file's SHA-256 starts {project.models.get(batch.model_id).content_hash[:12]}"
        if batch.model_id
        else ""
    )
    return f"Graded by: {get_grader_name(project, batch)}{hash_text}"


def render_record_html(project: Project, draft: RecordDraft, approval: SignedRecord | None = None) -> str:
    """Return the record as one self-contained, printable HTML document."""
    measurement_service, passage_confluence = (
        MeasurementService(project),
        get_lab_criteria(project).get_for_line(draft.line).passage_confluence,
    )
    latest_summaries = draft.well_summaries.drop_duplicates("culture", keep="last")
    illustrated_summaries = latest_summaries.sort_values(
        "verdict", key=lambda verdicts: verdicts != "over limit", kind="stable"
    ).head(MAX_ILLUSTRATED_CULTURES)
    fields_by_culture = rank_fields_by_severity(project, illustrated_summaries)
    image_ids = [locations[0].image for locations in fields_by_culture.values()]
    overlays, measurements = (
        measurement_service.render_overlays(image_ids, _FIGURE_SIDE_PX),
        measurement_service.load_results(image_ids),
    )
    figures = {}
    for row in illustrated_summaries.itertuples():
        location, time_series = (
            fields_by_culture[row.culture][0],
            draft.well_summaries[draft.well_summaries.culture == row.culture],
        )
        figure = {
            "chart": render_time_series_chart(time_series, threshold=passage_confluence),
            "jpeg": "",
            "caption": f"{location.name} cannot be read.",
        }
        if location.image in overlays:
            jpeg, description = overlays[location.image]
            pixel_size_um = (
                measurements[location.image].pixel_size_um if location.image in measurements else None
            )
            figure |= {
                "jpeg": b64encode(jpeg).decode(),
                "caption": f"{location.name}, {row.time}. {description}",
            }
            figure |= compute_scale_bar(
                measurement_service.open_image(location.image).get_properties().shape[1], pixel_size_um
            )
        figures[format_well_title(row)] = figure
    contents: dict[str, Any] = draft.contents | {
        "history": [
            (_format_local_time(timestamp), *other_cells)
            for timestamp, *other_cells in draft.contents["history"]
        ]
    }
    return render_page(
        "record.html",
        **contents,
        title=draft.line + f", passage {draft.passage}" * bool(draft.passage),
        project=project.name,
        synthetic=project.settings.synthetic,
        approval=approval and approval._replace(time=_format_local_time(approval.time)),
        figures=figures,
        key=get_overlay_legend(measurement_service.config),
    )


def compute_scale_bar(width: int, pixel_size_um: float | None) -> dict[str, Any]:
    """Return the relative width and the label of a scale bar of round length, about a fifth of `width`."""
    physical_width = width * (pixel_size_um or 1)
    magnitude = 10 ** math.floor(math.log10(physical_width / 3))
    length = max(step * magnitude for step in (1, 2, 5) if step * magnitude <= physical_width / 3)
    return {
        "bar_share": length / physical_width,
        "bar_words": f"{length:g} {'µm' if pixel_size_um else 'pixels'}",
    }


def _format_local_time(timestamp: str) -> str:
    return to_local_time(timestamp).strftime("%Y-%m-%d %H:%M")


@write_service
def approve_record(
    project: Project, line: str, passage: str, reviewed_digest: str, author: str, note: str = ""
) -> SignedRecord:
    """Store the record as its next version. `reviewed_digest` is the digest of the draft that `author`
    read.

    Approving the same contents and note again returns the existing version.
    """
    draft, note = build_record_draft(project, line, passage), note.strip()
    if draft.digest != reviewed_digest:
        raise InvalidParameterError(
            "The record changed while you were reading it. Read it again, then approve it."
        )
    if draft.well_summaries.empty:
        raise InvalidParameterError("This line and passage has no images, so there is nothing to approve.")
    earlier_versions = list_record_versions(project, line, passage)
    if (
        earlier_versions
        and earlier_versions[0].digest == reviewed_digest
        and note in ("", earlier_versions[0].note)
    ):
        return earlier_versions[0]
    if MeasurementService(project).get_outdated_image_ids(draft.image_ids):
        raise InvalidParameterError(
            "Some of its images are still to be measured. Approve the record once they have been."
        )
    if earlier_versions and not note:
        raise InvalidParameterError("Say in the note what this version corrects.")
    record = SignedRecord(
        line, passage, len(earlier_versions) + 1, author, get_utc_timestamp(), note, reviewed_digest
    )
    html = render_record_html(project, draft, record)
    with project.database.transaction():
        if list_record_versions(project, line, passage) != earlier_versions:
            raise InvalidParameterError(
                "Somebody else has just approved this record. Read their version first."
            )
        CultureRepository(project.database).add_signed_record(record, html)
    return record
