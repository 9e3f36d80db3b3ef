"""Assign each image to a vessel, from its path unless a table or a manual correction overrides that.

The result depends only on the set of images and metadata assignments, not on their import order.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from cellqc.cultures.types import ImportRecord, MetadataAssignment
from cellqc.metadata.times import parse_time
from cellqc.metadata.well_locations import (
    WellLocation,
    find_flask_name,
    find_plate_directories,
    normalize_plate_name,
    normalize_well_name,
    parse_location,
    remove_false_wells,
)

# The key of an assignment that renames a plate.
RENAME_KEY = "name"
# The value assigned when a user clears a cell that the path would otherwise fill.
CLEARED_VALUE = "-"
# `ImportRecord.parsed_well` for a flask or dish, and the name that its single well is given.
WHOLE_VESSEL, ONLY_WELL = "whole", "A01"
UNNAMED_PLATE = "Unnamed plate"
# The assignment with the highest precedence, by image id and then by key.
AssignmentsByImage = Mapping[int, Mapping[str, MetadataAssignment]]


class PlateRenames:
    """The rename history of plates. A plate that is renamed to another plate's name is merged with it."""

    def __init__(self, assignments: Sequence[MetadataAssignment]) -> None:
        self._steps = [
            (change_id, {assignment.plate_key: assignment.value for assignment in group})
            for change_id, group in groupby(assignments, lambda assignment: assignment.change_id)
        ]
        self.name_by_key = {
            normalize_plate_name(assignment.value): assignment.value for assignment in assignments
        }

    def resolve_key(self, key: str, since_change_id: int = 0) -> str:
        """Return the current key of the plate that had `key` at the change `since_change_id`."""
        for change_id, names in self._steps:
            if change_id > since_change_id and key in names:
                key = normalize_plate_name(names[key])
        return key

    def find_former_keys(self, key: str) -> set[str]:
        """Return `key` and all earlier keys that may have referred to the same plate."""
        renamed_keys = ((old_key or "", change_id) for change_id, names in self._steps for old_key in names)
        return {key} | {
            old_key for old_key, change_id in renamed_keys if self.resolve_key(old_key, change_id - 1) == key
        }


@dataclass(frozen=True)
class LocatedImage:
    """An import record, with its location after the metadata assignments are applied."""

    import_record: ImportRecord
    location: WellLocation
    assignments: Mapping[str, MetadataAssignment]


def select_effective_assignments(assignments: Iterable[MetadataAssignment]) -> AssignmentsByImage:
    assignments_by_image: dict[int, dict[str, MetadataAssignment]] = defaultdict(dict)
    for assignment in sorted(assignments, key=lambda assignment: assignment.precedence):
        assignments_by_image[assignment.image_id or 0][assignment.key] = assignment
    return assignments_by_image


def parse_plate_key(import_record: ImportRecord) -> str | None:
    """Return the plate key parsed from the record's path, or None if the path has no well."""
    location = parse_location(import_record.path)
    return normalize_plate_name(location.plate or UNNAMED_PLATE) if location.well else None


def parse_plates_and_wells(import_records: Sequence[ImportRecord]) -> list[ImportRecord]:
    """Fill in `plate_name` and `parsed_well` from the paths of records with the same `parsed_plate_key`."""
    paths = [import_record.path for import_record in import_records]
    locations = remove_false_wells(paths, [parse_location(path) for path in paths])
    prefixes = _find_disambiguating_prefixes(import_records, locations)
    parsed_records = []
    for import_record, location in zip(import_records, locations, strict=True):
        if location.well:
            name, well = (
                prefixes.get(_get_experiment_path(import_record), "") + (location.plate or UNNAMED_PLATE),
                location.well,
            )
        else:
            flask_name = find_flask_name(import_record.path)
            name, well = flask_name or location.plate, WHOLE_VESSEL if flask_name else ""
        parsed_records.append(import_record._replace(plate_name=name, parsed_well=well))
    return parsed_records


def _get_experiment_path(import_record: ImportRecord) -> tuple[str, ...]:
    return find_plate_directories(import_record.path.rpartition("/")[0])


def _find_disambiguating_prefixes(
    import_records: Sequence[ImportRecord], locations: Sequence[WellLocation]
) -> dict[tuple[str, ...], str]:
    """Return a plate name prefix for each later experiment path that reuses a name such as "Plate 1".

    Reuse is detected when two paths contain different images of the same site at the same time.
    """
    hashes_by_experiment: dict[tuple[str, ...], dict[object, set[str]]] = {}
    for import_record, location in sorted(
        zip(import_records, locations, strict=True), key=lambda pair: (pair[0].file_date, pair[0].path)
    ):
        if location.well:
            hashes_by_location = hashes_by_experiment.setdefault(_get_experiment_path(import_record), {})
            if location.time and not location.time.is_time_point:
                location_key = (
                    location.time,
                    location.time_point,
                    location.well,
                    location.site,
                    location.channel,
                )
                hashes_by_location.setdefault(location_key, set()).add(import_record.pixel_hash)
    primary_hashes: dict[object, set[str]] = {}
    primary_path, prefixes = next(iter(hashes_by_experiment), ()), {}
    for experiment_path, hashes_by_location in hashes_by_experiment.items():
        if any(
            primary_hashes.get(location_key, pixel_hashes).isdisjoint(pixel_hashes)
            for location_key, pixel_hashes in hashes_by_location.items()
        ):
            distinct_directories = [
                directory for directory in experiment_path if directory not in primary_path
            ]
            prefixes[experiment_path] = "".join(f"{directory}/" for directory in distinct_directories[-2:])
        else:
            primary_hashes |= hashes_by_location
    return prefixes


def assign_vessel(
    import_record: ImportRecord, assignments: Mapping[str, MetadataAssignment], renames: PlateRenames
) -> ImportRecord:
    """Set `plate_key` on a record from `parse_plates_and_wells`, to None if the record has no well."""
    name, since_change_id = import_record.plate_name or "", 0
    if assignment := assignments.get("plate"):
        name, since_change_id = (
            "" if assignment.value == CLEARED_VALUE else assignment.value,
            assignment.change_id,
        )
    if not (
        normalize_well_name(assignments["well"].value) if "well" in assignments else import_record.parsed_well
    ):
        return import_record._replace(plate_key=None, plate_name=name)
    key = renames.resolve_key(normalize_plate_name(name or UNNAMED_PLATE), since_change_id)
    return import_record._replace(
        plate_key=key, plate_name=renames.name_by_key.get(key, name or UNNAMED_PLATE)
    )


def locate_image(import_record: ImportRecord, assignments: Mapping[str, MetadataAssignment]) -> LocatedImage:
    is_whole_vessel = import_record.parsed_well == WHOLE_VESSEL
    location = parse_location(
        import_record.path, guess_well=bool(import_record.parsed_well) and not is_whole_vessel
    )
    if is_whole_vessel:
        # In a flask's name, T25 is its size.
        location = replace(
            location,
            well=ONLY_WELL,
            time=None if location.time and location.time.is_time_point else location.time,
        )
    if "well" in assignments:
        location = replace(location, well=normalize_well_name(assignments["well"].value))
    if "site" in assignments:
        location = replace(
            location, site=int(assignments["site"].value) if assignments["site"].value.isdecimal() else None
        )
    if "time" in assignments:
        location = replace(location, time=parse_time(assignments["time"].value), time_point=None)
    return LocatedImage(import_record, location, assignments)
