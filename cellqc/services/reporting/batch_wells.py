"""The wells of a batch, for its report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from cellqc.core.record_types import Batch, FieldMeasurements
from cellqc.core.types import FinalGrade
from cellqc.cultures.criteria import LabCriteria
from cellqc.cultures.succession import build_vessel
from cellqc.cultures.types import ImportRecord
from cellqc.cultures.vessels import (
    LocatedImage,
    PlateRenames,
    assign_vessel,
    locate_image,
    parse_plate_key,
    parse_plates_and_wells,
)
from cellqc.cultures.well_summaries import MEASUREMENT_COLUMNS, sort_oldest_first, summarize_wells
from cellqc.cultures.wells import find_plate_sizes
from cellqc.io.source import ImageSource
from cellqc.reports import plates
from cellqc.reports.html import render_page
from cellqc.services.cultures.well_summaries import convert_to_records, get_lab_criteria, get_well_summaries
from cellqc.services.placement.synchronization import get_source_origin
from cellqc.services.projects.classes import get_class_colors
from cellqc.services.projects.templates import is_culture_project
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import Project


def render_batch_wells(project: Project, batch: Batch) -> str:
    """Return HTML with a map of each plate, and a row for each well and scan in the batch."""
    locations = PlacementRepository(project.database).list_locations(project.results.list_image_ids(batch.id))
    culture_scan_pairs, cultures = (
        {(location.culture, location.scan) for location in locations},
        CultureRepository(project.database).get_culture_table(),
    )
    batch_cultures = cultures[cultures.index.isin([location.culture for location in locations])]
    well_summaries = get_well_summaries(
        project, batch_cultures, grades=project.grades.list_for_batch(batch.id)
    )
    well_summaries = well_summaries.loc[
        [pair in culture_scan_pairs for pair in zip(well_summaries.culture, well_summaries.scan, strict=True)]
    ]
    return _render_wells(
        well_summaries, get_class_colors(project), get_lab_criteria(project), is_culture_project(project)
    )


def render_file_wells(
    fields: Sequence[tuple[ImageSource, FieldMeasurements | None, Sequence[FinalGrade]]],
    class_colors: Mapping[str, str],
    bad_names: Sequence[str],
    has_cultures: bool,
) -> str:
    """Like `render_batch_wells`, for files in no project, with the default criteria. `class_colors` has
    every class.
    """
    criteria, records_by_plate = LabCriteria(tuple(class_colors), tuple(bad_names)), defaultdict(list)
    for index, (source, _, _) in enumerate(fields):
        if not source.problem:
            import_record = ImportRecord(index, index, source.name, str(index), *get_source_origin(source))
            records_by_plate[parse_plate_key(import_record)].append(import_record)
    images_by_plate: dict[str, list[LocatedImage]] = defaultdict(list)
    for import_record in (
        assign_vessel(record, {}, PlateRenames([]))
        for group in records_by_plate.values()
        for record in parse_plates_and_wells(group)
    ):
        if import_record.plate_key is not None:
            images_by_plate[import_record.plate_key].append(locate_image(import_record, {}))
    plate_summaries = []
    for plate_key, located_images in images_by_plate.items():
        vessel = build_vessel(
            min(located_image.import_record.plate_name or "" for located_image in located_images),
            located_images,
            [],
        )
        placements = pd.DataFrame(
            placement for placement in vessel.placements if placement.is_counted
        ).rename(columns={"image_id": "image", "scan_index": "scan", "culture_index": "culture"})
        measurements_by_index = {
            field_index: measurements._asdict()
            for field_index in placements.image
            if has_cultures and (measurements := fields[field_index][1])
        }
        measurement_table = pd.DataFrame.from_dict(measurements_by_index, "index").reindex(
            placements.image, columns=[*MEASUREMENT_COLUMNS, "unsure"]
        )
        final_grades = [
            replace(final_grade, result=replace(final_grade.result, image_id=field_index))
            for field_index in placements.image
            for final_grade in fields[field_index][2]
        ]
        well_summaries = summarize_wells(
            placements.join(measurement_table, on="image"), final_grades, criteria
        )
        well_summaries = well_summaries.join(
            pd.DataFrame(vessel.scans).rename(
                columns={"label": "time", "timestamp": "clock", "time_source": "source"}
            ),
            on="scan",
        )
        culture_table = pd.DataFrame(vessel.cultures)[["well", "passage"]]
        plate_summaries.append(
            well_summaries.join(culture_table, on="culture").assign(vessel=plate_key, plate=vessel.name)
        )
    return _render_wells(
        sort_oldest_first(pd.concat(plate_summaries, ignore_index=True))
        if plate_summaries
        else pd.DataFrame(),
        class_colors,
        criteria,
        has_cultures,
    )


def _render_wells(
    well_summaries: pd.DataFrame, class_colors: Mapping[str, str], criteria: LabCriteria, has_cultures: bool
) -> str:
    if well_summaries.empty:
        return render_page("wells.html", maps=[], rows=[])
    plate_maps = []
    for plate_name, plate_summaries in well_summaries.groupby("plate"):
        latest_summaries, available_colorings = (
            plate_summaries.drop_duplicates("well", keep="last"),
            plates.list_color_modes(plate_summaries),
        )
        coloring = (
            plates.COLOR_BY_VERDICT
            if plates.COLOR_BY_VERDICT in available_colorings
            else available_colorings[0]
        )
        time_text = (
            plate_summaries.time.iloc[0]
            if plate_summaries.time.nunique() == 1
            else "each well when last imaged"
        )
        caption = (
            plates.format_verdict_counts(latest_summaries.verdict)
            if coloring == plates.COLOR_BY_VERDICT
            else ""
        )
        html = plates.render_plate_map(
            latest_summaries, coloring, find_plate_sizes(plate_summaries.well)[0], class_colors
        )
        plate_maps.append({"title": f"{plate_name}, {time_text}", "caption": caption, "html": html})
    sentences = criteria.describe(well_summaries.line.unique(), well_summaries)
    return render_page(
        "wells.html",
        maps=plate_maps,
        rows=convert_to_records(well_summaries),
        limits=sentences,
        cultures=has_cultures,
    )
