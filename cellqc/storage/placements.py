"""Import records, metadata assignments, and the well locations that are derived from them."""

import json
from collections.abc import Iterable, Mapping, Sequence

from cellqc.core.timestamps import get_utc_timestamp
from cellqc.cultures.types import (
    Change,
    ChangeKind,
    ImageLocation,
    ImportRecord,
    MetadataAssignment,
    Placement,
    Vessel,
)
from cellqc.storage.repository import Repository, build_id_condition

_SELECT_IMPORTS = """SELECT a.id, image, name, content || ' ' || plane || ' ' || partner, folder, taken, file_date,
    read_plate, plate, plate_name, read_well FROM arrivals a JOIN images i ON i.id = image"""
_IS_NOT_UNDONE = "NOT EXISTS (SELECT 1 FROM changes u WHERE u.undoes = c.id)"
_SELECT_ASSIGNMENTS = """SELECT key, value, image, plate, well, after, change, kind != 'table'
    FROM facts f JOIN changes c ON c.id = change"""
_IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?1))"


class PlacementRepository(Repository):
    def add_import(
        self, image_id: int, batch_id: int | None, directory: str, acquired_at: str | None, file_date: str
    ) -> None:
        insert = (
            "INSERT OR IGNORE INTO arrivals (image, batch, folder, taken, file_date) VALUES (?, ?, ?, ?, ?)"
        )
        self.execute(insert, image_id, batch_id, directory, acquired_at, file_date)

    def is_up_to_date(self) -> bool:
        return not self.query("SELECT 1 FROM arrivals WHERE NOT settled LIMIT 1")

    def list_stale_imports(self) -> list[ImportRecord]:
        return self._select_imports("NOT settled")

    def list_imports_by_parsed_plate(self, plate_keys: Iterable[str]) -> list[ImportRecord]:
        """Return the import records whose paths name one of `plate_keys`."""
        return self._select_imports(f"read_plate {_IN_JSON_ARRAY}", json.dumps(list(plate_keys)))

    def list_imports_in_plate(self, plate_key: str) -> list[ImportRecord]:
        return self._select_imports("plate = ?1", plate_key)

    def mark_stale(self, image_ids: Iterable[int] = (), plate_keys: Iterable[str] = ()) -> None:
        """Mark for recomputation `image_ids`, and every image that is on or names one of `plate_keys`."""
        update_sql = f"UPDATE arrivals SET settled = 0 WHERE {build_id_condition('image', image_ids)} OR plate {_IN_JSON_ARRAY}"
        self.execute(f"{update_sql} OR read_plate {_IN_JSON_ARRAY}", json.dumps(list(plate_keys)))

    def update_import_plates(self, import_records: Iterable[ImportRecord]) -> None:
        with self.database.transaction() as connection:
            connection.executemany(
                "UPDATE arrivals SET read_plate = ?, plate = ?, plate_name = ?, read_well = ?, settled = 1 "
                "WHERE id = ?",
                [
                    (
                        record.parsed_plate_key,
                        record.plate_key,
                        record.plate_name,
                        record.parsed_well,
                        record.id,
                    )
                    for record in import_records
                ],
            )

    def remove_batch_imports(self, batch_id: int) -> set[str]:
        """Delete the import records of `batch_id`, and return their assigned and parsed plate keys.

        The record of an image that was regraded in another batch is moved to that batch.
        """
        with self.database.transaction():
            self.execute(
                """UPDATE OR IGNORE arrivals SET batch = coalesce((
                    SELECT min(r.batch) FROM results r WHERE r.image = arrivals.image AND r.batch != ?1
                    AND NOT EXISTS (SELECT 1 FROM arrivals own WHERE own.image = r.image AND own.batch = r.batch)
                ), batch) WHERE batch = ?1""",
                batch_id,
            )
            deleted_rows = self.query(
                "DELETE FROM arrivals WHERE batch = ?1 RETURNING plate, read_plate", batch_id
            )
        return {plate_key for row in deleted_rows for plate_key in row if plate_key is not None}

    def pop_legacy_metadata(self) -> dict[int, dict[str, str]]:
        """Delete and return the metadata that was migrated from format 1, by image id."""
        with self.database.transaction():
            rows = self.query("DELETE FROM waiting_details RETURNING image, details")
        return {image_id: json.loads(metadata_json) for image_id, metadata_json in rows}

    def add_change(
        self,
        kind: ChangeKind,
        title: str,
        author: str,
        assignments: Iterable[MetadataAssignment],
        note: str = "",
    ) -> int:
        with self.database.transaction() as connection:
            insert = "INSERT INTO changes (kind, title, note, author, time) VALUES (?, ?, ?, ?, ?)"
            change_id = self.execute(insert, kind, title, note, author, get_utc_timestamp())
            rows = [(change_id, *assignment[:6]) for assignment in assignments]
            connection.executemany("INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        return change_id

    def undo_change(self, change_id: int, author: str) -> None:
        self.execute(
            "INSERT OR IGNORE INTO changes (kind, title, note, author, time, undoes) "
            "SELECT 'undo', title, '', ?2, ?3, id FROM changes WHERE id = ?1",
            *(change_id, author, get_utc_timestamp()),
        )

    def list_changes(
        self, *kinds: ChangeKind, change_ids: Iterable[int] | None = None, limit: int = -1
    ) -> list[Change]:
        """Return the changes of these `kinds`, newest first."""
        rows = self.query(
            f"""SELECT id, kind, title, note, author, time, NOT {_IS_NOT_UNDONE} FROM changes c
            WHERE kind {_IN_JSON_ARRAY} AND {build_id_condition("id", change_ids)} ORDER BY id DESC LIMIT ?2""",
            *(json.dumps(kinds), limit),
        )
        return [Change(*row) for row in rows]

    def list_change_assignments(self, change_id: int) -> list[MetadataAssignment]:
        return [
            MetadataAssignment(*row)
            for row in self.query(f"{_SELECT_ASSIGNMENTS} WHERE change = ?1", change_id)
        ]

    def list_image_assignments(self, image_ids: Iterable[int]) -> list[MetadataAssignment]:
        return self._select_assignments(f"+plate IS NULL AND {build_id_condition('image', image_ids)}")

    def list_plate_assignments(self, plate_keys: Iterable[str]) -> list[MetadataAssignment]:
        return self._select_assignments(f"plate {_IN_JSON_ARRAY}", json.dumps(list(plate_keys)))

    def list_assignments_by_key(self, key: str) -> list[MetadataAssignment]:
        return self._select_assignments("key = ?1", key)

    def store_vessel(self, vessel_key: str, vessel: Vessel | None) -> None:
        """Replace everything that is stored for `vessel_key`. A `vessel` of None deletes it."""
        with self.database.transaction():
            self.execute("DELETE FROM vessels WHERE key = ?1", vessel_key)
            if vessel is None:
                return
            self.execute("INSERT INTO vessels VALUES (?, ?, ?)", vessel_key, vessel.name, vessel.is_flask)
            scan_ids = [
                self.execute("INSERT INTO scans VALUES (NULL, ?, ?, ?, ?, ?, ?)", vessel_key, *scan)
                for scan in vessel.scans
            ]
            insert = f"INSERT INTO cultures VALUES (NULL{', ?' * 11})"
            culture_ids = [self.execute(insert, vessel_key, *culture) for culture in vessel.cultures]
            self.store_placements(vessel.placements, dict(enumerate(scan_ids)), dict(enumerate(culture_ids)))

    def store_placements(
        self, placements: Sequence[Placement], scan_ids: Mapping[int, int], culture_ids: Mapping[int, int]
    ) -> None:
        """Store `placements`. `scan_ids` and `culture_ids` map their indices to row ids."""
        rows = [
            (
                *placement[:2],
                None if placement.scan_index is None else scan_ids[placement.scan_index],
                None if placement.culture_index is None else culture_ids[placement.culture_index],
                *placement[4:],
            )
            for placement in placements
        ]
        with self.database.transaction() as connection:
            connection.executemany(f"INSERT OR REPLACE INTO placements VALUES (?{', ?' * 11})", rows)

    def list_locations(
        self, image_ids: Iterable[int] | None = None, vessel_key: str | None = None
    ) -> list[ImageLocation]:
        """Return the locations, sorted by vessel, scan, well and site."""
        if vessel_key is None:
            return self._select_locations(build_id_condition("p.image", image_ids))
        return self._select_locations(
            f"a.plate = ?1 AND {build_id_condition('p.image', image_ids)}", vessel_key
        )

    def list_culture_locations(self, culture_ids: Iterable[int]) -> list[ImageLocation]:
        return self._select_locations(f"counted AND {build_id_condition('culture', culture_ids)}")

    def list_unplaced(self, limit: int = -1) -> list[ImageLocation]:
        """Return the images that have no well, newest batch first and then by acquisition time."""
        select = (
            "SELECT p.image, batch FROM placements p JOIN arrivals a ON a.id = arrival WHERE culture IS NULL"
        )
        batch_id_by_image = dict(
            map(tuple, self.query(f"{select} ORDER BY batch DESC, arrival LIMIT ?1", limit))
        )
        locations = {
            location.image: location
            for location in self.list_locations(batch_id_by_image)
            if not location.well
        }
        return sorted(
            locations.values(),
            key=lambda location: (-(batch_id_by_image[location.image] or 0), location.clock, location.name),
        )

    def count_unplaced(self) -> int:
        return self.query("SELECT count(DISTINCT image) FROM placements WHERE culture IS NULL")[0][0]

    def _select_locations(self, condition: str, *parameters: object) -> list[ImageLocation]:
        rows = self.query(
            f"""SELECT p.image, i.name, ltrim(folder || '/', '/') || i.name, coalesce(v.name, a.plate_name, ''), p.well, site, channel, p.time,
            line, passage, operator, v.key, scan, culture, rank, hours, coalesce(clock, taken, file_date), counted
            FROM placements p JOIN arrivals a ON a.id = arrival JOIN images i ON i.id = p.image
            LEFT JOIN scans s ON s.id = scan LEFT JOIN vessels v ON v.key = s.vessel
            WHERE {condition} ORDER BY v.key, rank, p.well, site, i.name, counted""",
            *parameters,
        )
        return [ImageLocation(*row) for row in rows]

    def _select_imports(self, condition: str, *parameters: object) -> list[ImportRecord]:
        return [ImportRecord(*row) for row in self.query(f"{_SELECT_IMPORTS} WHERE {condition}", *parameters)]

    def _select_assignments(self, condition: str, *parameters: object) -> list[MetadataAssignment]:
        """Return the matching assignments that have not been undone, oldest first."""
        rows = self.query(
            f"{_SELECT_ASSIGNMENTS} WHERE {condition} AND {_IS_NOT_UNDONE} ORDER BY change, f.rowid",
            *parameters,
        )
        return [MetadataAssignment(*row) for row in rows]
