"""Manual corrections to the metadata of images, wells and plates. They override tables and file names."""

from collections.abc import Mapping, Sequence

from cellqc.core.errors import InvalidParameterError
from cellqc.cultures.types import MetadataAssignment
from cellqc.cultures.vessels import CLEARED_VALUE, RENAME_KEY
from cellqc.metadata.table_matching import normalize_passage
from cellqc.metadata.times import normalize_times, parse_time
from cellqc.metadata.well_locations import normalize_plate_name, normalize_well_name
from cellqc.services.placement.synchronization import (
    edit_cultures,
    get_image_locations,
    get_location_details,
    record_change,
)
from cellqc.services.writes import write_service
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.project import Project

CellValues = Mapping[str, str | None]


@write_service
def correct_images(project: Project, changes: Mapping[int, CellValues], author: str) -> int | None:
    """Store `changes`, the edited cells by image id, and return the change id, or None if nothing changed.

    If any cell is invalid, none is stored.
    """
    normalized_changes = {
        image_id: {key: _normalize_cell(key, text) for key, text in cells.items()}
        for image_id, cells in changes.items()
    }
    with edit_cultures(project):
        locations = get_image_locations(project, normalized_changes)
        assignments = [
            MetadataAssignment(key, value, image_id)
            for image_id, cells in normalized_changes.items()
            if image_id in locations
            if any(
                get_location_details(locations[image_id]).get(key, CLEARED_VALUE) != value
                for key, value in cells.items()
            )
            for key, value in cells.items()
        ]
        image_ids = {assignment.image_id for assignment in assignments}
        title = (
            locations[assignments[0].image_id or 0].name
            if len(image_ids) == 1
            else f"{len(image_ids):,} images"
        )
        return (
            record_change(project, "correction", f"Placed {title}", author, assignments)
            if assignments
            else None
        )


@write_service
def correct_wells(
    project: Project, vessel_key: str, changes: Mapping[str, CellValues], author: str
) -> int | None:
    """Store the line, passage, operator or seeding date of the cultures now in some wells of a vessel."""
    with edit_cultures(project):
        latest_cultures = (
            CultureRepository(project.database)
            .get_culture_table(vessel_key)
            .drop_duplicates("well", keep="last")
            .set_index("well")
        )
        assignments = [
            MetadataAssignment(key, value, plate_key=vessel_key, well=well)
            for well, cells in changes.items()
            for key, text in cells.items()
            if (value := _normalize_cell(key, text)) != (latest_cultures[key].get(well) or CLEARED_VALUE)
        ]
        if not assignments or latest_cultures.empty:
            return None
        wells = sorted({assignment.well for assignment in assignments})
        title = f"Described {latest_cultures.plate.iloc[0]} {wells[0] if len(wells) == 1 else f'({len(wells)} wells)'}"
        return record_change(project, "correction", title, author, assignments)


@write_service
def assign_images_to_well(
    project: Project, image_ids: Sequence[int], plate: str, well: str, author: str
) -> int | None:
    """Assign images to a well. They keep the times parsed from their names or files."""
    if not normalize_plate_name(plate):
        raise InvalidParameterError("Name the plate first.")
    return correct_images(
        project, {image_id: {"plate": plate, "well": well} for image_id in image_ids}, author
    )


@write_service
def rename_plate(project: Project, vessel_key: str, name: str, author: str) -> int | None:
    """Rename a plate, also for its later scans. If another plate has `name`, the two are merged."""
    if not normalize_plate_name(name := " ".join(name.split())):
        raise InvalidParameterError("Give the plate a name.")
    with edit_cultures(project):
        old_name = next(
            (
                summary.name
                for summary in CultureRepository(project.database).list_vessels()
                if summary.key == vessel_key
            ),
            name,
        )
        if old_name == name:
            return None
        return record_change(
            project,
            "correction",
            f"Renamed {old_name} to {name}",
            author,
            [MetadataAssignment(RENAME_KEY, name, plate_key=vessel_key)],
        )


def _normalize_cell(key: str, raw_text: str | None) -> str:
    """Return the canonical form of `raw_text` for `key`, or `CLEARED_VALUE` if it is blank. Raise if it is
    invalid.
    """
    if not (text := " ".join(str(raw_text or "").split())):
        return CLEARED_VALUE
    if key == "well" and not normalize_well_name(text):
        raise InvalidParameterError(f"{text!r} is not a well. Write it as B3 or B03, from A1 to P24.")
    if key == "site" and not (text.isdecimal() and len(text) < 10):
        raise InvalidParameterError(f"{text!r} is not a site. Write its number.")
    parsed_time = parse_time(text)
    if key == "time" and not parsed_time:
        raise InvalidParameterError(f"{text!r} is not a time. Write it as day 3, 48 h or 2024-03-25.")
    if key == "seeded" and not (parsed_time and parsed_time.timestamp):
        raise InvalidParameterError(f"{text!r} is not a date. Write it as 2024-03-25.")
    if key in ("time", "seeded"):
        return normalize_times([text], [1])[0]
    return (
        normalize_well_name(text) if key == "well" else normalize_passage(text) if key == "passage" else text
    )
