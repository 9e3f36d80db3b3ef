"""Vessels, scans and cultures, and the records that they are derived from."""

from typing import Literal, NamedTuple

# The largest fraction of a well's fields that may be graded bad.
DEFAULT_MAX_BAD_FRACTION = 0.1

ChangeKind = Literal["table", "correction", "action", "undo"]


class ImportRecord(NamedTuple):
    """An image and the directory that it was imported from. Placement fills in the last four fields."""

    id: int
    image_id: int
    name: str
    # Equal for two copies of one image.
    pixel_hash: str
    directory: str
    acquired_at: str | None
    file_date: str
    parsed_plate_key: str | None = None
    plate_key: str | None = None
    plate_name: str | None = None
    parsed_well: str | None = None

    @property
    def path(self) -> str:
        return f"{self.directory}/{self.name}" if self.directory else self.name


class MetadataAssignment(NamedTuple):
    """One metadata value that is assigned to an image, a well or a whole plate."""

    key: str
    value: str
    image_id: int | None = None
    plate_key: str | None = None
    well: str = ""
    # The rank of the well's latest scan when the assignment was made. `image_id` is then an image of that
    # scan.
    after_rank: float | None = None
    change_id: int = 0
    is_manual: bool = False

    @property
    def precedence(self) -> tuple[bool, int]:
        """A manual assignment overrides one from a table; otherwise the later change wins."""
        return self.is_manual, self.change_id


class Change(NamedTuple):
    id: int
    kind: ChangeKind
    title: str
    note: str
    author: str
    time: str
    undone: bool


class Scan(NamedTuple):
    """One imaging pass over a vessel."""

    # Orders the scans of its vessel.
    rank: float
    # On the vessel's own time axis, or None where only the order is known.
    hours: float | None
    label: str
    # The estimated date and time, in the lab's local time.
    timestamp: str
    # One of "person", "table", "name", "metadata" and "file date".
    time_source: str


class Culture(NamedTuple):
    well: str
    line: str = ""
    passage: str = ""
    operator: str = ""
    seeded: str = ""
    started_by: int | None = None
    ended_by: int | None = None
    # Whether this is the latest culture of its well.
    is_current: bool = True
    # Comma-separated: the changes that marked an action done, and the actions done since the last scan.
    done_change_ids: str = ""
    done_actions: str = ""


class Placement(NamedTuple):
    """The location of one import record. The two indices refer to the lists of its `Vessel`."""

    import_id: int
    image_id: int
    scan_index: int | None
    culture_index: int | None
    well: str
    site: int | None
    channel: str
    time: str
    line: str
    passage: str
    operator: str
    is_counted: bool


class Vessel(NamedTuple):
    name: str
    # A flask or dish is one well, which is called A01.
    is_flask: bool
    scans: list[Scan]
    cultures: list[Culture]
    placements: list[Placement]


class ImageLocation(NamedTuple):
    """The location of an image. Unknown fields are empty or None, and an image without a well has no scan."""

    image: int
    name: str
    # The name, prefixed with the parent directories of the imported directory.
    path: str
    plate: str
    well: str
    site: int | None
    channel: str
    time: str
    line: str
    passage: str
    operator: str
    # The vessel key, and the scan and culture ids. The ids are valid until the vessel next changes.
    vessel: str | None
    scan: int | None
    culture: int | None
    rank: float | None
    hours: float | None
    clock: str
    counted: bool


class VesselSummary(NamedTuple):
    key: str
    name: str
    is_flask: bool
    # The date and time of its last scan, or "" if it has had none.
    last_imaged: str


class SignedRecord(NamedTuple):
    line: str
    passage: str
    version: int
    approver: str
    time: str
    note: str
    digest: str
