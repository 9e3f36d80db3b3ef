"""Derive the successive cultures of each well, and build the vessel from them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cellqc.cultures.scans import group_into_scans
from cellqc.cultures.types import Culture, MetadataAssignment, Placement, Vessel
from cellqc.cultures.vessels import CLEARED_VALUE, WHOLE_VESSEL, LocatedImage
from cellqc.io.channels import ChannelMatch
from cellqc.metadata.tables import normalize_text

CULTURE_KEYS = ("line", "passage", "operator")
# The keys of the assignments that mark an action done, and that seed a well from a passage.
DONE_KEY, STARTED_KEY = "done", "started"
ENDING_ACTIONS = ("passage", "discard")


@dataclass
class _Period:
    """The period between two recorded passages of a well."""

    after_rank: float = float("-inf")
    started_by: int | None = None
    ended_by: int | None = None
    assignments: dict[str, MetadataAssignment] = field(default_factory=dict)
    scan_indices: list[int] = field(default_factory=list)


def build_vessel(
    name: str, images: Sequence[LocatedImage], assignments: Sequence[MetadataAssignment]
) -> Vessel:
    """Build a vessel from its `images` and the `assignments` of its wells, which are oldest first."""
    scans = group_into_scans(images)
    ranks = [scan.rank for scan, _ in scans]
    rank_by_image_id = {
        image.import_record.image_id: scan.rank for scan, scan_images in scans for image in scan_images
    }
    images_by_well: dict[str, dict[int, list[LocatedImage]]] = defaultdict(lambda: defaultdict(list))
    for scan_index, (_, scan_images) in enumerate(scans):
        for image in scan_images:
            images_by_well[image.location.well][scan_index].append(image)
    assignments_by_well: dict[str, list[MetadataAssignment]] = defaultdict(list)
    for assignment in assignments:
        assignments_by_well[assignment.well].append(
            assignment._replace(
                after_rank=rank_by_image_id.get(assignment.image_id or 0, assignment.after_rank)
            )
        )
    cultures: list[Culture] = []
    placements = []
    for well in sorted({*images_by_well, *assignments_by_well} - {""}):
        well_assignments = sorted(
            assignments_by_well[""] + assignments_by_well[well], key=lambda assignment: assignment.change_id
        )
        well_cultures = [
            item
            for period in _split_into_periods(well_assignments, images_by_well[well], ranks)
            for item in _split_into_cultures(well, period, images_by_well[well])
        ]
        for culture, scan_indices in well_cultures:
            for scan_index in scan_indices:
                scan_images = images_by_well[well][scan_index]
                counted_ids, label = _select_counted_imports(scan_images), scans[scan_index][0].label
                for image in scan_images:
                    placement = build_placement(image, culture, image.import_record.id in counted_ids)
                    placements.append(
                        placement._replace(scan_index=scan_index, culture_index=len(cultures), time=label)
                    )
            updated_culture = _attach_done_actions(
                culture, [ranks[scan_index] for scan_index in scan_indices], well_assignments
            )
            cultures.append(updated_culture._replace(is_current=culture is well_cultures[-1][0]))
    is_flask = bool(images) and all(
        item.import_record.parsed_well == WHOLE_VESSEL and "well" not in item.assignments for item in images
    )
    return Vessel(name, is_flask, [scan for scan, _ in scans], cultures, placements)


def build_placement(
    image: LocatedImage, culture: Culture | None = None, is_counted: bool = False
) -> Placement:
    """Build a placement without a scan.

    The image's operator overrides the culture's, since several people can maintain one culture.
    """
    image_values = {key: _get_assigned_value(image.assignments, key) for key in CULTURE_KEYS}
    line, passage, operator = (
        (culture.line, culture.passage, culture.operator) if culture else image_values.values()
    )
    location, import_record = image.location, image.import_record
    location_fields = (
        location.well,
        location.site,
        location.channel,
        location.time.label if location.time else "",
    )
    return Placement(
        import_record.id,
        import_record.image_id,
        None,
        None,
        *location_fields,
        line,
        passage,
        image_values["operator"] or operator,
        is_counted,
    )


def _get_assigned_value(assignments: Mapping[str, MetadataAssignment], key: str) -> str:
    return assignments[key].value if key in assignments and assignments[key].value != CLEARED_VALUE else ""


def _split_into_periods(
    assignments: Sequence[MetadataAssignment],
    images_by_scan: Mapping[int, list[LocatedImage]],
    ranks: Sequence[float],
) -> list[_Period]:
    periods = [_Period()]
    for assignment in assignments:
        current_period, after_rank = (
            periods[-1],
            float("-inf") if assignment.after_rank is None else assignment.after_rank,
        )
        if assignment.key == STARTED_KEY:
            periods.append(_Period(after_rank, started_by=assignment.change_id))
        elif assignment.key == DONE_KEY and assignment.value in ENDING_ACTIONS:
            current_period.ended_by = assignment.change_id
            # A well that is imaged again after a passage most likely holds the same line.
            inherited = {
                key: current_period.assignments[key]
                for key in ("line", "operator")
                if key in current_period.assignments
            }
            demoted: dict[str, MetadataAssignment] = {
                key: item._replace(is_manual=False) for key, item in inherited.items()
            }
            periods.append(_Period(after_rank, assignments=demoted if assignment.value == "passage" else {}))
        elif assignment.key != DONE_KEY:
            if assignment.precedence >= current_period.assignments.get(assignment.key, assignment).precedence:
                current_period.assignments[assignment.key] = assignment
            # A layout that is imported after a culture has ended still fills in that culture's missing
            # values.
            if len(periods) > 1 and current_period.started_by is None:
                periods[-2].assignments.setdefault(assignment.key, assignment)
    for scan_index in sorted(images_by_scan):
        next(item for item in reversed(periods) if ranks[scan_index] > item.after_rank).scan_indices.append(
            scan_index
        )
    return [period for period in periods if period.scan_indices or period.started_by]


def _split_into_cultures(
    well: str, period: _Period, images_by_scan: Mapping[int, list[LocatedImage]]
) -> list[tuple[Culture, list[int]]]:
    """Split `period` into cultures wherever the line or passage assigned to its images changes."""
    segments: list[tuple[dict[str, MetadataAssignment], list[int]]] = [({}, [])]
    for scan_index in period.scan_indices:
        assignments = [
            assignment
            for image in images_by_scan[scan_index]
            for assignment in image.assignments.values()
            if assignment.key in (*CULTURE_KEYS, "seeded")
        ]
        value_counts = Counter((assignment.key, assignment.value) for assignment in assignments)
        assignments.sort(
            key=lambda assignment: (
                assignment.precedence,
                value_counts[assignment.key, assignment.value],
                assignment.value,
            )
        )
        image_assignments, previous_assignments = (
            {assignment.key: assignment for assignment in assignments},
            segments[-1][0],
        )
        if any(
            key in image_assignments
            and normalize_text(image_assignments[key].value)
            != normalize_text(previous_assignments.get(key, image_assignments[key]).value)
            for key in ("line", "passage")
        ):
            segments.append(
                (
                    {
                        key: previous_assignments[key]
                        for key in ("line", "operator")
                        if key in previous_assignments
                    },
                    [],
                )
            )
        segments[-1][0].update(image_assignments)
        segments[-1][1].append(scan_index)
    cultures = []
    for position, (image_assignments, scan_indices) in enumerate(segments, 1):
        # Well-level assignments apply to the well's latest culture.
        is_last = position == len(segments)
        overrides = {
            key: assignment
            for key, assignment in period.assignments.items()
            if is_last and assignment.precedence >= image_assignments.get(key, assignment).precedence
        }
        merged_assignments = period.assignments | image_assignments | overrides
        details = (_get_assigned_value(merged_assignments, key) for key in (*CULTURE_KEYS, "seeded"))
        boundary_changes = period.started_by if position == 1 else None, period.ended_by if is_last else None
        cultures.append((Culture(well, *details, *boundary_changes), scan_indices))  # type: ignore[arg-type, call-arg]
    return cultures


def _attach_done_actions(
    culture: Culture, ranks: Sequence[float], assignments: Sequence[MetadataAssignment]
) -> Culture:
    """Attach the actions that were marked done while one of this culture's scans was the well's latest."""
    first_rank, last_rank = (ranks[0], ranks[-1]) if ranks else (float("inf"), float("-inf"))
    done_assignments = [
        assignment
        for assignment in assignments
        if assignment.key == DONE_KEY
        and (culture.started_by or 0) < assignment.change_id <= (culture.ended_by or assignment.change_id)
        and (
            assignment.after_rank is not None
            and first_rank <= assignment.after_rank <= last_rank
            or culture.started_by
        )
    ]
    recent_actions = [
        assignment.value
        for assignment in done_assignments
        if not ranks or assignment.after_rank is not None and assignment.after_rank >= last_rank
    ]
    return culture._replace(
        done_change_ids=",".join(str(assignment.change_id) for assignment in done_assignments),
        done_actions=",".join(recent_actions),
    )


def _select_counted_imports(images: Sequence[LocatedImage]) -> set[int]:
    """Return the ids of the import records to average for one well in one scan.

    Duplicates count once, and fluorescence images are excluded if there are transmitted-light images.
    """
    transmitted_images = [
        image for image in images if ChannelMatch(image.location.channel, "", True).is_transmitted
    ]
    newest_ids = {
        (image.import_record.pixel_hash, image.import_record.name.rpartition("/")[2]): image.import_record.id
        for image in sorted(transmitted_images or images, key=lambda image: image.import_record.id)
    }
    return set(newest_ids.values())
