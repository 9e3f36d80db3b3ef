"""Which images are fields of one mosaic, and the links and corrections from which that is derived.

The indices in every `Link` and `MosaicLayout` here are image ids.
"""

import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np

from cellqc.core.timestamps import get_utc_timestamp
from cellqc.registration.context import AcquisitionContext
from cellqc.registration.features import KEYPOINT_DTYPE, FieldFeatures
from cellqc.registration.mosaic import MosaicLayout
from cellqc.registration.types import Field, Link
from cellqc.storage.repository import Repository, build_id_condition

_NO_KEYPOINTS = np.empty(0, KEYPOINT_DTYPE)
_COLUMN_BY_CONTEXT_LABEL = {"well": "well", "channel": "channel", "time": "time_point"}


@dataclass(frozen=True)
class SpecimenCorrection:
    id: int
    kind: Literal["detach", "attach"]
    image_id: int
    # An attachment's link, whose `second` is `image_id`.
    link: Link | None
    author: str
    time: str
    # Empty unless the correction has been undone.
    undone_by: str

    @property
    def image_ids(self) -> list[int]:
        return [self.image_id, self.link.first] if self.link else [self.image_id]


def _encode_field(field: Field) -> tuple[object, ...]:
    features, context = field
    return (
        features.fingerprint,
        features.pixel_size_um,
        *map(dict(context.labels).get, _COLUMN_BY_CONTEXT_LABEL),
        context.clock_hours,
        *context.coordinate_frame,
        *(context.stage_position_um or (None, None)),
        context.nominal_pixel_size_um,
    )


def _decode_field(row: sqlite3.Row) -> Field:
    return Field(
        FieldFeatures(row["fingerprint"], (row["height"], row["width"]), row["pixel_size_um"], _NO_KEYPOINTS),
        AcquisitionContext(
            frozenset((key, row[column]) for key, column in _COLUMN_BY_CONTEXT_LABEL.items() if row[column]),
            row["clock_hours"],
            (row["frame_plate"], row["frame_path"]),
            None if row["stage_x_um"] is None else (row["stage_x_um"], row["stage_y_um"]),
            row["nominal_pixel_size_um"],
        ),
    )


def _decode_layout(rows: Sequence[sqlite3.Row]) -> MosaicLayout:
    return MosaicLayout(
        tuple(row["image"] for row in rows),
        tuple((row["x"], row["y"]) for row in rows),
        tuple((row["height"], row["width"]) for row in rows),
        frozenset(row["image"] for row in rows if row["is_repeat"]),
        bool(rows[0]["is_registered"]),
    )


def _decode_correction(row: sqlite3.Row) -> SpecimenCorrection:
    offset = None if row["x"] is None else (row["x"], row["y"])
    link = Link(row["other"], row["image"], offset, row["correlation"], "person") if row["other"] else None
    return SpecimenCorrection(
        row["id"], row["kind"], row["image"], link, row["author"], row["time"], row["undone_by"] or ""
    )


class SpecimenRepository(Repository):
    def list_unregistered_image_ids(self, version: str) -> list[int]:
        select = (
            "SELECT id FROM images WHERE id NOT IN (SELECT image FROM registered_images WHERE version = ?1)"
        )
        return [image_id for (image_id,) in self.query(select + " ORDER BY id", version)]

    def add_registrations(
        self,
        version: str,
        shapes: Mapping[int, tuple[int, int] | None],
        fields: Mapping[int, Field],
        links: Iterable[Link],
    ) -> None:
        """Replace the registration of each image id in `shapes`. A shape of None marks an unreadable image."""
        with self.database.transaction() as connection:
            connection.execute(f"DELETE FROM registered_images WHERE {build_id_condition('image', shapes)}")
            connection.executemany(
                "INSERT INTO registered_images SELECT id, ?, ?, ? FROM images WHERE id = ?",
                [(version, *(shape or (None, None)), image_id) for image_id, shape in shapes.items()],
            )
            connection.executemany(
                f"INSERT INTO registered_fields VALUES ({', '.join('?' * 12)})",
                [(image_id, *_encode_field(field)) for image_id, field in fields.items()],
            )
            connection.executemany(
                "INSERT OR REPLACE INTO field_links VALUES (?, ?, ?, ?, ?)",
                [(link.first, link.second, *link.offset, link.correlation) for link in links if link.offset],
            )

    def get_shapes(self, image_ids: Iterable[int]) -> dict[int, tuple[int, int]]:
        """Return the (height, width) of those of `image_ids` that are registered and readable."""
        select = "SELECT image, height, width FROM registered_images WHERE height AND "
        rows = self.query(select + build_id_condition("image", image_ids))
        return {image_id: (height, width) for image_id, height, width in rows}

    def get_fields(
        self, image_ids: Iterable[int] | None = None, version: str | None = None
    ) -> dict[int, Field]:
        """Return the registered fields by image id, without their keypoints, which are in the cache."""
        rows = self.query(
            "SELECT * FROM registered_fields JOIN registered_images USING (image) "
            f"WHERE version = coalesce(?1, version) AND {build_id_condition('image', image_ids)}",
            version,
        )
        return {row["image"]: _decode_field(row) for row in rows}

    def list_links(self) -> list[Link]:
        return [
            Link(first, second, (x, y), correlation)
            for first, second, x, y, correlation in self.query("SELECT * FROM field_links")
        ]

    def get_linked_image_ids(self, image_ids: Collection[int]) -> set[int]:
        """Return the ids of the images whose pixels overlap one of `image_ids`, detached or not."""
        rows = self.query(
            f"SELECT second FROM field_links WHERE {build_id_condition('first', image_ids)} "
            f"UNION SELECT first FROM field_links WHERE {build_id_condition('second', image_ids)}"
        )
        return {image_id for (image_id,) in rows}

    def replace_layouts(self, image_ids: Iterable[int], layouts: Iterable[MosaicLayout]) -> None:
        """Remove `image_ids` from their mosaics, and store those of `layouts` that have several members."""
        with self.database.transaction() as connection:
            connection.execute(f"DELETE FROM mosaic_members WHERE {build_id_condition('image', image_ids)}")
            for layout in layouts:
                if len(layout.members) > 1:
                    mosaic_id = min(layout.members)
                    connection.executemany(
                        "INSERT INTO mosaic_members VALUES (?, ?, ?, ?, ?, ?, ?)",
                        [
                            (member, mosaic_id, index, x, y, member in layout.repeats, layout.is_registered)
                            for index, (member, (x, y)) in enumerate(
                                zip(layout.members, layout.offsets, strict=True)
                            )
                        ],
                    )

    def list_layouts(self, image_ids: Iterable[int] | None = None) -> list[MosaicLayout]:
        """Return the whole layout of each mosaic that has a member in `image_ids`."""
        rows = self.query(
            f"""SELECT m.*, height, width FROM mosaic_members m JOIN registered_images USING (image)
            WHERE mosaic IN (SELECT mosaic FROM mosaic_members WHERE {build_id_condition("image", image_ids)})
            ORDER BY mosaic, position"""
        )
        return [_decode_layout(list(members)) for _, members in groupby(rows, lambda row: row["mosaic"])]

    def get_change_token(self) -> str:
        """Return a token that changes whenever a mosaic can have changed."""
        select = """SELECT count(*), total(image * mosaic + x + y), (SELECT max(id) FROM specimen_corrections)
            FROM mosaic_members"""
        return str(tuple(self.query(select)[0]))

    def add_detachment(self, image_id: int, author: str) -> None:
        insert = "INSERT INTO specimen_corrections (kind, image, author, time) VALUES ('detach', ?, ?, ?)"
        self.execute(insert, image_id, author, get_utc_timestamp())

    def add_attachment(self, link: Link, author: str) -> None:
        """Store that `author` attached the image `link.second` to the image `link.first`."""
        self.execute(
            "INSERT INTO specimen_corrections (kind, image, other, x, y, correlation, author, time) "
            "VALUES ('attach', ?, ?, ?, ?, ?, ?, ?)",
            *(link.second, link.first, *(link.offset or (None, None)), link.correlation),
            *(author, get_utc_timestamp()),
        )

    def add_undo(self, correction: SpecimenCorrection, author: str) -> None:
        insert = (
            "INSERT INTO specimen_corrections (kind, image, undoes, author, time) VALUES ('undo', ?, ?, ?, ?)"
        )
        self.execute(insert, correction.image_id, correction.id, author, get_utc_timestamp())

    def list_corrections(self) -> list[SpecimenCorrection]:
        """Return every detachment and attachment, oldest first, including those that have been undone."""
        select = """SELECT c.*, u.author AS undone_by FROM specimen_corrections c
            LEFT JOIN specimen_corrections u ON u.undoes = c.id WHERE c.kind != 'undo' ORDER BY c.id"""
        return [_decode_correction(row) for row in self.query(select)]
