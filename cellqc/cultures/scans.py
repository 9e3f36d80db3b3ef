"""Group a vessel's images into scans, and put the scans on one time axis."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from statistics import median

from cellqc.cultures.types import Scan
from cellqc.cultures.vessels import LocatedImage
from cellqc.io.channels import strip_guid
from cellqc.metadata.times import ParsedTime, find_date, from_epoch_hours, to_epoch_hours

# The time gap that ends a scan, for an automated imager and for manual imaging.
_IMAGER_GAP_HOURS, _MANUAL_GAP_HOURS = 0.5, 2.0
# All channels of one site are acquired within this time.
_MAX_CHANNEL_GAP_HOURS = 0.075
# Timestamps closer than this may only record when the files were copied.
_MIN_SCAN_GAP_HOURS = 0.25
_MAX_EXPERIMENT_HOURS = 60 * 24
_TIME_SOURCES = ("person", "table", "name", "metadata", "file date")


@dataclass(frozen=True)
class _TimedImage:
    located_image: LocatedImage
    # A day of culture or a date without a time of day. Images that differ in it are never in the same scan.
    named_time: ParsedTime | None
    time_point: int | None
    epoch_hours: float
    source: str

    @property
    def file_key(self) -> tuple[object, ...]:
        """A key that occurs at most once in a scan."""
        location = self.located_image.location
        return (
            location.well,
            location.site,
            location.channel,
            strip_guid(self.located_image.import_record.name.rpartition("/")[2]),
        )

    @property
    def directory(self) -> str:
        return self.located_image.import_record.path.rpartition("/")[0]


def _get_file_time_source(image: LocatedImage) -> str:
    return "metadata" if image.import_record.acquired_at else "file date"


def _get_file_epoch_hours(image: LocatedImage) -> float:
    return to_epoch_hours(
        datetime.fromisoformat(image.import_record.acquired_at or image.import_record.file_date)
    )


def _resolve_time(image: LocatedImage) -> _TimedImage:
    import_record, named_time, time_point = (
        image.import_record,
        image.location.time,
        image.location.time_point,
    )
    source = (
        ("person" if image.assignments["time"].is_manual else "table")
        if "time" in image.assignments
        else "name"
    )
    if named_time and named_time.timestamp and ":" in named_time.label:
        return _TimedImage(image, None, time_point, named_time.sort_key, source)
    epoch_hours = _get_file_epoch_hours(image)
    named_date = (
        named_time
        if named_time and named_time.timestamp
        else find_date(import_record.name.rpartition("/")[2])
    )
    if named_date and not 0 <= epoch_hours - named_date.sort_key < 24:
        epoch_hours = named_date.sort_key + (0 if ":" in named_date.label else 12)
    if named_time and named_time.is_time_point:
        time_point = int(named_time.sort_key)
        named_time = None
    return _TimedImage(
        image, named_time, time_point, epoch_hours, source if named_time else _get_file_time_source(image)
    )


def group_into_scans(images: Sequence[LocatedImage]) -> list[tuple[Scan, list[LocatedImage]]]:
    """Return the scans of one vessel, oldest first, each with its images."""
    images_by_time: dict[tuple[ParsedTime | None, int | None], list[_TimedImage]] = defaultdict(list)
    for timed_image in sorted(
        map(_resolve_time, images),
        key=lambda timed_image: (
            timed_image.epoch_hours,
            timed_image.located_image.import_record.path,
            timed_image.located_image.import_record.pixel_hash,
        ),
    ):
        images_by_time[timed_image.named_time, timed_image.time_point].append(timed_image)
    visits = [visit for timed_images in images_by_time.values() for visit in _split_into_visits(timed_images)]
    # A directory that is named after an experiment's first day can contain scans of many days.
    visit_counts = Counter(visit[0].named_time for visit in visits)
    for visit in visits:
        named_time, epoch_hours = visit[0].named_time, _get_file_epoch_hours(visit[0].located_image)
        if (
            named_time
            and named_time.timestamp
            and visit_counts[named_time] > 1
            and 0 <= epoch_hours - named_time.sort_key < _MAX_EXPERIMENT_HOURS
        ):
            visit[0] = replace(
                visit[0],
                named_time=None,
                epoch_hours=epoch_hours,
                source=_get_file_time_source(visit[0].located_image),
            )
    visits.sort(
        key=lambda visit: (
            visit[0].epoch_hours,
            visit[0].time_point or 0,
            visit[0].located_image.import_record.path,
        )
    )
    first_images = [visit[0] for visit in visits]
    hours, labels = _compute_scan_hours(first_images), _format_scan_labels(first_images)
    order = sorted(
        range(len(visits)),
        key=lambda index: (hours[index] is None, hours[index] or 0, first_images[index].time_point or 0),
    )
    scans, rank = [], float("-inf")
    for index in order:
        # Ranks follow the hours, so that they are stable when other scans are added.
        rank = max(
            rank + 1e-3, first_images[index].time_point or 0 if hours[index] is None else hours[index] or 0
        )
        source = min((timed_image.source for timed_image in visits[index]), key=_TIME_SOURCES.index)
        scan = Scan(
            rank,
            hours[index],
            labels[index],
            from_epoch_hours(first_images[index].epoch_hours).isoformat(" "),
            source,
        )
        scans.append((scan, [timed_image.located_image for timed_image in visits[index]]))
    return scans


def _split_into_visits(timed_images: list[_TimedImage]) -> list[list[_TimedImage]]:
    """Split images with the same named time wherever there is a time gap or a site is imaged again."""
    images_by_directory: dict[str, list[_TimedImage]] = defaultdict(list)
    first_seen: dict[tuple[object, ...], _TimedImage] = {}
    duplicates = []
    for timed_image in timed_images:
        original = first_seen.setdefault(
            (timed_image.file_key, timed_image.located_image.import_record.pixel_hash), timed_image
        )
        if original is timed_image:
            images_by_directory[timed_image.directory].append(timed_image)
        else:
            duplicates.append((timed_image, original))
    # Split each directory separately, since copying can give the files of all directories the same date.
    runs = [
        run
        for directory_images in images_by_directory.values()
        for run in _merge_runs([[timed_image] for timed_image in directory_images])
    ]
    visits = _merge_runs(sorted(runs, key=lambda run: (run[0].epoch_hours, run[0].directory)))
    visit_by_image_id = {id(timed_image): visit for visit in visits for timed_image in visit}
    for timed_image, original in duplicates:
        visit_by_image_id[id(original)].append(timed_image)
    return visits


def _merge_runs(runs: list[list[_TimedImage]]) -> list[list[_TimedImage]]:
    visits: list[list[_TimedImage]] = []
    file_keys: set[tuple[object, ...]] = set()
    first_hours_by_site: dict[tuple[object, ...], float] = {}
    last_hours = 0.0
    for run in runs:
        first_image = run[0]
        is_from_imager = first_image.source == "name" and "well" not in first_image.located_image.assignments
        exceeds_gap = first_image.epoch_hours - last_hours > (
            _IMAGER_GAP_HOURS if is_from_imager else _MANUAL_GAP_HOURS
        )
        revisits_site = (
            is_from_imager
            and first_image.epoch_hours
            - first_hours_by_site.get(first_image.file_key[:3], first_image.epoch_hours)
            > _MAX_CHANNEL_GAP_HOURS
        )
        if (
            not visits
            or not first_image.named_time
            and (exceeds_gap or revisits_site)
            or any((*timed_image.file_key, _get_z_directory(timed_image)) in file_keys for timed_image in run)
        ):
            visits.append([])
            file_keys, first_hours_by_site, last_hours = set(), {}, first_image.epoch_hours
        visits[-1] += run
        for timed_image in run:
            file_keys.add((*timed_image.file_key, _get_z_directory(timed_image)))
            first_hours_by_site.setdefault(timed_image.file_key[:3], timed_image.epoch_hours)
            last_hours = max(last_hours, timed_image.epoch_hours)
    return visits


def _get_z_directory(timed_image: _TimedImage) -> str:
    """Return the z-step directory, or "". ImageXpress gives all planes of a z-stack the same file name."""
    directory = timed_image.directory.rpartition("/")[2]
    return directory if directory.casefold().startswith("zstep") else ""


def _compute_scan_hours(scans: Sequence[_TimedImage]) -> list[float | None]:
    """Return hours of culture if any scan's name gives them, else hours since 1970.

    `scans` must be sorted by `epoch_hours`. All values are None if only the order of the scans is
    reliable.
    """
    start_estimates = [
        scan.epoch_hours - scan.named_time.sort_key
        for scan in scans
        if scan.named_time and not scan.named_time.timestamp
    ]
    start_hours = median(start_estimates) if start_estimates else 0.0
    first_hours_by_time: dict[ParsedTime, float] = {}
    hours: list[float | None] = []
    for scan in scans:
        if scan.named_time and not scan.named_time.timestamp:
            hours.append(
                scan.named_time.sort_key
                + scan.epoch_hours
                - first_hours_by_time.setdefault(scan.named_time, scan.epoch_hours)
            )
        else:
            hours.append(scan.epoch_hours - start_hours)
    time_points = [
        scan.time_point for scan in scans if not scan.named_time and scan.source in ("metadata", "file date")
    ]
    if len(time_points) == len(scans) == len(set(time_points) - {None}) and any(
        (later.time_point or 0) < (earlier.time_point or 0)
        or later.epoch_hours - earlier.epoch_hours < _MIN_SCAN_GAP_HOURS
        for earlier, later in pairwise(scans)
    ):
        return [None] * len(scans)
    return hours


def _format_scan_labels(scans: Sequence[_TimedImage]) -> list[str]:
    """Return a unique label for each scan of a vessel."""
    time_points = [scan.time_point for scan in scans if not scan.named_time]
    uses_time_points = len(time_points) == len(set(time_points) - {None}) and (
        len(time_points) > 1 or (time_points and (time_points[0] or 0) > 1)
    )
    time_counts = Counter(scan.named_time for scan in scans)
    labels = []
    for scan in scans:
        timestamp_text = from_epoch_hours(scan.epoch_hours).strftime("%Y-%m-%d %H:%M")
        if scan.named_time:
            labels.append(
                scan.named_time.label
                + (
                    f", {timestamp_text[11:] if scan.named_time.timestamp else timestamp_text}"
                    if time_counts[scan.named_time] > 1
                    else ""
                )
            )
        else:
            labels.append(
                f"time {scan.time_point}"
                if uses_time_points and scan.source in ("metadata", "file date")
                else timestamp_text
            )
    label_counts: Counter[str] = Counter()
    for index, label in enumerate(labels):
        label_counts[label] += 1
        labels[index] += f" ({label_counts[label]})" * (label_counts[label] > 1)
    return labels
