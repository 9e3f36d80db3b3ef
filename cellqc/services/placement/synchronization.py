"""Keep a project's vessels, scans and cultures consistent with its images and metadata assignments."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path

from cellqc.cultures.succession import CULTURE_KEYS, STARTED_KEY, build_placement, build_vessel
from cellqc.cultures.types import ChangeKind, ImageLocation, ImportRecord, MetadataAssignment
from cellqc.cultures.vessels import (
    CLEARED_VALUE,
    RENAME_KEY,
    PlateRenames,
    assign_vessel,
    locate_image,
    parse_plate_key,
    parse_plates_and_wells,
    select_effective_assignments,
)
from cellqc.io.acquisition_time import read_acquisition_time
from cellqc.io.source import ImageSource
from cellqc.metadata.table_matching import normalize_passage
from cellqc.metadata.times import parse_time
from cellqc.metadata.well_locations import normalize_plate_name, normalize_well_name
from cellqc.services.writes import write_service
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import Project

LOCATION_KEYS = ("plate", "well", "site", "time")
# Enough for an Incucyte archive, or an ImageXpress stack in a plate's directory for one day.
_MAX_DIRECTORY_DEPTH = 5


def record_import(project: Project, image_id: int, source: ImageSource, batch_id: int | None = None) -> None:
    """Store what the project's copy of an image lacks: its parent directories and its acquisition time."""
    PlacementRepository(project.database).add_import(
        image_id, batch_id, *get_source_origin(source, project.upload_directory)
    )


def get_source_origin(
    source: ImageSource, upload_directory: Path | None = None
) -> tuple[str, str | None, str]:
    """Return the parent directories of `source`, its acquisition time or None, and its modification time."""
    modified_at, acquired_at = datetime.now(), read_acquisition_time(source)
    with suppress(OSError, ValueError, OverflowError):
        modified_at = datetime.fromtimestamp(source.path.stat().st_mtime)
    directory = _get_informative_directories(upload_directory, source.base_directory, source.name.count("/"))
    return (
        directory,
        acquired_at.isoformat(" ", "seconds") if acquired_at else None,
        modified_at.isoformat(" ", "seconds"),
    )


@cache
def _get_informative_directories(
    upload_directory: Path | None, parent_directory: str, name_depth: int
) -> str:
    """Return the last directories of `parent_directory`, excluding the upload, temporary and home
    directories.

    The `name_depth` directories in the source's name count toward the maximum depth, so the same
    directories are parsed whichever of them was imported.
    """
    path = Path(parent_directory)
    if upload_directory and path.is_relative_to(upload_directory):
        parts = path.relative_to(upload_directory).parts[2:]
    else:
        roots = (Path(tempfile.gettempdir()), Path.home(), Path(path.anchor))
        parts = path.relative_to(next(root for root in roots if path.is_relative_to(root))).parts
    trailing_parts = parts[max(0, len(parts) + name_depth - _MAX_DIRECTORY_DEPTH) :]
    return "/".join(trailing_parts).encode(errors="replace").decode()


def has_unplaced_imports(project: Project) -> bool:
    """Return whether any imported image has not yet been assigned to a vessel and scan by `sync_cultures`."""
    return not PlacementRepository(project.database).is_up_to_date()


def sync_cultures(project: Project) -> None:
    """Place newly imported images, and rebuild their vessels, scans and cultures.

    Every write that adds images or changes cultures calls this. Reads never do.
    """
    if has_unplaced_imports(project):
        with project.database.transaction():
            placements = PlacementRepository(project.database)
            _place_pending_imports(placements)
            if details := placements.pop_legacy_metadata():
                store_image_details(project, details, "", "Details from before the upgrade")


@contextmanager
def edit_cultures(project: Project) -> Iterator[PlacementRepository]:
    """Open a transaction and place all pending imports, so that an edit sees current cultures."""
    with project.database.transaction():
        sync_cultures(project)
        yield PlacementRepository(project.database)


def get_image_locations(project: Project, image_ids: Iterable[int] | None = None) -> dict[int, ImageLocation]:
    """Return each image's vessel, well, site, scan, line, passage and operator, by image id.

    Images of a deleted batch are omitted.
    """
    locations = PlacementRepository(project.database).list_locations(image_ids)
    return {
        location.image: location for location in sorted(locations, key=lambda location: bool(location.well))
    }


def get_image_details(project: Project, image_ids: Sequence[int]) -> list[dict[str, str]]:
    """Return each image's known plate, well, site, time, line, passage and operator, as text."""
    locations = get_image_locations(project, image_ids)
    return [
        get_location_details(locations[image_id]) if image_id in locations else {} for image_id in image_ids
    ]


def get_location_details(location: ImageLocation) -> dict[str, str]:
    values = {key: getattr(location, key) for key in (*LOCATION_KEYS, *CULTURE_KEYS)}
    return {key: str(value) for key, value in values.items() if value not in ("", None)}


@write_service
def delete_batch(project: Project, batch_id: int, author: str) -> None:
    """Delete a batch's results, and remove its images from their plates unless they were also imported
    otherwise.
    """
    with edit_cultures(project) as placements:
        plate_keys = placements.remove_batch_imports(batch_id)
        project.results.delete_batch(batch_id)
        placements.mark_stale(plate_keys=plate_keys)
        _place_pending_imports(placements, plate_keys)


def discard_unreadable_image(project: Project, image_id: int) -> None:
    """Delete an image unless a label, annotation or result refers to it, and rebuild any vessel that held it."""
    with project.database.transaction():
        placements = PlacementRepository(project.database)
        vessel_keys = {
            location.vessel
            for location in placements.list_locations([image_id])
            if location.vessel is not None
        }
        project.samples.delete_image_if_unused(image_id)
        if vessel_keys:
            placements.mark_stale(plate_keys=vessel_keys)
            _place_pending_imports(placements, vessel_keys)


def record_change(
    project: Project,
    kind: ChangeKind,
    title: str,
    author: str,
    assignments: Sequence[MetadataAssignment],
    note: str = "",
) -> int:
    """Add a change to the history, place the affected images again, and return the change id."""
    with edit_cultures(project) as placements:
        change_id = placements.add_change(kind, title, author, assignments, note)
        _propagate_assignments(placements, assignments)
    return change_id


@write_service
def undo_change(project: Project, change_id: int, author: str) -> None:
    """Undo a change. This is idempotent."""
    with edit_cultures(project) as placements:
        assignments = placements.list_change_assignments(change_id)
        previous_plate_keys = _find_affected_plates(placements, assignments)
        placements.undo_change(change_id, author)
        _propagate_assignments(placements, assignments, previous_plate_keys)


def store_image_details(
    project: Project, details: Mapping[int, Mapping[str, str]], author: str, title: str
) -> None:
    """Store `details` from a table, by image id. Values that are already stored are skipped."""
    with edit_cultures(project):
        if assignments := build_image_assignments(project, details):
            record_change(project, "table", title, author, assignments)


def build_image_assignments(
    project: Project, details: Mapping[int, Mapping[str, str]]
) -> list[MetadataAssignment]:
    """Convert `details` to assignments.

    Assigning one new plate to all images of a plate renames that plate, also for later scans.
    """
    placements = PlacementRepository(project.database)
    locations, effective_assignments = (
        get_image_locations(project, details),
        select_effective_assignments(placements.list_image_assignments(details)),
    )
    new_names_by_vessel: dict[str, dict[int, str]] = defaultdict(dict)
    for image_id, location in locations.items():
        if location.vessel is not None and details[image_id].get("plate", CLEARED_VALUE) not in (
            "",
            CLEARED_VALUE,
        ):
            new_names_by_vessel[location.vessel][image_id] = details[image_id]["plate"]
    assignments, renamed_image_ids = [], set()
    for key, name_by_image in new_names_by_vessel.items():
        target_keys = Counter(map(normalize_plate_name, name_by_image.values()))
        if len(target_keys) == 1 and {
            import_record.image_id for import_record in placements.list_imports_in_plate(key)
        } <= set(name_by_image):
            renamed_image_ids |= set(name_by_image)
            if (name := min(name_by_image.values())) != locations[min(name_by_image)].plate:
                assignments.append(MetadataAssignment(RENAME_KEY, name, plate_key=key))
    for image_id, cells in details.items():
        for key in (*LOCATION_KEYS, *CULTURE_KEYS, "seeded"):
            value, stored_assignment = cells.get(key, ""), effective_assignments.get(image_id, {}).get(key)
            value = normalize_passage(value) if key == "passage" else value
            if is_valid_value(key, value) and not (
                key == "plate"
                and image_id in renamed_image_ids
                or stored_assignment
                and stored_assignment.value == value
            ):
                assignments.append(MetadataAssignment(key, value, image_id))
    return assignments


def is_valid_value(key: str, value: str) -> bool:
    """Return whether `value` is valid for `key`. An invalid cell must not override a value parsed from the
    name.
    """
    if value == CLEARED_VALUE:
        return True
    if key in ("time", "seeded"):
        return (parsed_time := parse_time(value)) is not None and (
            key == "time" or parsed_time.timestamp is not None
        )
    return bool(
        normalize_well_name(value)
        if key == "well"
        else value.isdecimal() and len(value) < 10
        if key == "site"
        else value
    )


def _find_affected_plates(
    placements: PlacementRepository, assignments: Sequence[MetadataAssignment]
) -> set[str]:
    renames = PlateRenames(placements.list_assignments_by_key(RENAME_KEY))
    keys = {
        (assignment.plate_key, assignment.change_id)
        for assignment in assignments
        if assignment.plate_key is not None
    }
    keys |= {
        (normalize_plate_name(assignment.value), assignment.change_id)
        for assignment in assignments
        if assignment.key == RENAME_KEY
    }
    return {key for key, _ in keys} | {
        renames.resolve_key(key, change_id) for key, change_id in keys if change_id
    }


def _propagate_assignments(
    placements: PlacementRepository,
    assignments: Sequence[MetadataAssignment],
    extra_plate_keys: Iterable[str] = (),
) -> None:
    plate_keys = _find_affected_plates(placements, assignments) | set(extra_plate_keys)
    renamed_plate_keys = plate_keys if any(assignment.key == RENAME_KEY for assignment in assignments) else ()
    placements.mark_stale(
        {
            assignment.image_id
            for assignment in assignments
            if assignment.image_id and assignment.plate_key is None
        },
        renamed_plate_keys,
    )
    _place_pending_imports(placements, plate_keys)


def _place_pending_imports(placements: PlacementRepository, plate_keys: Iterable[str] = ()) -> None:
    """Place the pending import records, and rebuild their vessels and those in `plate_keys`."""
    pending_records = [
        import_record._replace(parsed_plate_key=parse_plate_key(import_record))
        for import_record in placements.list_stale_imports()
    ]
    sibling_records = placements.list_imports_by_parsed_plate(
        {
            import_record.parsed_plate_key
            for import_record in pending_records
            if import_record.parsed_plate_key is not None
        }
    )
    groups: dict[str | None, list[ImportRecord]] = defaultdict(list)
    for import_record in {
        import_record.id: import_record for import_record in (*sibling_records, *pending_records)
    }.values():
        groups[import_record.parsed_plate_key].append(import_record)
    renames, stale_keys = PlateRenames(placements.list_assignments_by_key(RENAME_KEY)), set(plate_keys)
    for group in groups.values():
        effective_assignments = select_effective_assignments(
            placements.list_image_assignments(import_record.image_id for import_record in group)
        )
        placed_records = [
            assign_vessel(import_record, effective_assignments[import_record.image_id], renames)
            for import_record in parse_plates_and_wells(group)
        ]
        placements.update_import_plates(placed_records)
        placements.store_placements(
            [
                build_placement(locate_image(placed_record, effective_assignments[placed_record.image_id]))
                for placed_record in placed_records
                if placed_record.plate_key is None
            ],
            {},
            {},
        )
        stale_keys |= {
            import_record.plate_key
            for import_record in (*group, *placed_records)
            if import_record.plate_key is not None
        }
    for vessel_key in stale_keys:
        _rebuild_vessel(placements, vessel_key, renames)


def _rebuild_vessel(placements: PlacementRepository, vessel_key: str, renames: PlateRenames) -> None:
    import_records = placements.list_imports_in_plate(vessel_key)
    plate_assignments = placements.list_plate_assignments(renames.find_former_keys(vessel_key))
    assignments = [
        assignment
        for assignment in plate_assignments
        if assignment.key != RENAME_KEY
        and renames.resolve_key(assignment.plate_key or "", assignment.change_id) == vessel_key
    ]
    names = [import_record.plate_name or "" for import_record in import_records] or [
        assignment.value for assignment in assignments if assignment.key == STARTED_KEY
    ]
    if not names:
        placements.store_vessel(vessel_key, None)
        return
    effective_assignments = select_effective_assignments(
        placements.list_image_assignments(import_record.image_id for import_record in import_records)
    )
    located_images = [
        locate_image(import_record, effective_assignments[import_record.image_id])
        for import_record in import_records
    ]
    placements.store_vessel(
        vessel_key, build_vessel(renames.name_by_key.get(vessel_key, min(names)), located_images, assignments)
    )
