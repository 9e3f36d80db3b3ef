"""The history of adding colonies to the picking shortlist and removing them."""

from collections.abc import Iterable
from typing import NamedTuple

from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.repository import Repository, build_id_condition


class ShortlistEntry(NamedTuple):
    """A colony is identified by a point inside it, which stays valid when the field is segmented again."""

    id: int
    image_id: int
    x: int
    y: int
    is_listed: bool
    author: str
    time: str


class ShortlistRepository(Repository):
    def add_entry(self, image_id: int, x: int, y: int, is_listed: bool, author: str) -> None:
        self.execute(
            "INSERT INTO shortlist VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            image_id,
            x,
            y,
            is_listed,
            author,
            get_utc_timestamp(),
        )

    def list_entries(self, image_ids: Iterable[int]) -> list[ShortlistEntry]:
        """Return the entries of `image_ids`, oldest first."""
        select = "SELECT id, image, x, y, listed, author, time FROM shortlist"
        return [
            ShortlistEntry(*row)
            for row in self.query(f"{select} WHERE {build_id_condition('image', image_ids)} ORDER BY id")
        ]
