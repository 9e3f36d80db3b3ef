"""Queries of vessels and cultures with their measurements, and storage of acceptance criteria and signed
records.
"""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from cellqc.core.timestamps import get_utc_timestamp
from cellqc.cultures.types import SignedRecord, VesselSummary
from cellqc.storage.repository import Repository, build_id_condition
from cellqc.storage.schemas.document import dump_document, validate_document
from cellqc.storage.schemas.project import LineCriteria

if TYPE_CHECKING:
    import pandas as pd


_SELECT_CULTURES = """SELECT c.id AS culture, vessel, name AS plate, flask, well, line, passage, operator, seeded,
    started_by, ended_by, current, ticks, done FROM cultures c JOIN vessels ON key = vessel"""


class CultureRepository(Repository):
    def list_vessels(self) -> list[VesselSummary]:
        """Return the vessels, most recently imaged first."""
        rows = self.query(
            "SELECT key, name, flask, coalesce(max(clock), '') AS last FROM vessels LEFT JOIN scans ON vessel = key "
            "GROUP BY key ORDER BY last DESC, key"
        )
        return [VesselSummary(*row) for row in rows]

    def get_culture_table(self, vessel_key: str | None = None) -> "pd.DataFrame":
        """Return a row for each culture, indexed by its id."""
        return self._query_dataframe(
            f"{_SELECT_CULTURES} WHERE vessel = coalesce(?1, vessel)", vessel_key
        ).set_index("culture")

    def get_scan_table(self) -> "pd.DataFrame":
        select = "SELECT id AS scan, rank, hours, label AS time, clock, source FROM scans"
        return self._query_dataframe(select).astype({"hours": float}).set_index("scan")

    def list_cell_lines(self) -> list[str]:
        return [
            line for (line,) in self.query("SELECT DISTINCT line FROM cultures WHERE line != '' ORDER BY 1")
        ]

    def get_confluence_table(self, lines: Iterable[str]) -> "pd.DataFrame":
        """Return the time and the mean confluence of each scan of the cultures of these `lines`."""
        select = """SELECT culture, c.line, (SELECT hours FROM scans WHERE id = scan) AS hours, avg(confluence) AS confluence
            FROM cultures c CROSS JOIN placements ON culture = c.id JOIN measures USING (image)
            WHERE counted AND c.line IN (SELECT value FROM json_each(?1)) GROUP BY c.id, scan"""
        return self._query_dataframe(select, json.dumps(list(lines))).astype(
            {"hours": float, "confluence": float}
        )

    def filter_placed_image_ids(self, image_ids: Iterable[int]) -> list[int]:
        """Return those of `image_ids` that are assigned to a well."""
        select = f"SELECT DISTINCT image FROM placements WHERE culture AND {build_id_condition('image', image_ids)}"
        return [image_id for (image_id,) in self.query(select)]

    def get_field_table(
        self, culture_ids: Iterable[int] | None = None, last_scan_only: bool = False
    ) -> "pd.DataFrame":
        """Return the counted images of `culture_ids` with their measurements, from all scans or only the
        last.
        """
        # A vessel's scan ids increase with time.
        scan_condition = (
            "scan = (SELECT max(scan) FROM placements WHERE culture = c.id)" if last_scan_only else "true"
        )
        return self._query_dataframe(
            f"""SELECT culture, scan, image, c.line, p.operator, confluence, colony_share, differentiated, unusual,
            unsure FROM cultures c CROSS JOIN placements p ON culture = c.id LEFT JOIN measures USING (image)
            WHERE {scan_condition} AND counted AND {build_id_condition("c.id", culture_ids)}"""
        )

    def list_imaged_culture_ids(self) -> list[int]:
        select = "SELECT id FROM cultures WHERE EXISTS (SELECT 1 FROM placements WHERE culture = cultures.id)"
        return [culture_id for (culture_id,) in self.query(select)]

    def has_grades(self) -> bool:
        """Whether any model, rule or person has graded anything."""
        select = "SELECT EXISTS (SELECT 1 FROM labels) OR EXISTS (SELECT 1 FROM results WHERE status IN ('graded', 'review'))"
        return bool(self.query(select)[0][0])

    def get_criteria_by_line(self) -> dict[str, dict[str, float]]:
        """Return the most recently set acceptance criteria of each cell line."""
        rows = self.query("SELECT line, limits FROM line_limits ORDER BY id")
        return {
            line: validate_document(LineCriteria, json.loads(criteria_json), "a line's limits")
            for line, criteria_json in rows
        }

    def set_criteria(self, line: str, criteria: Mapping[str, float], author: str) -> None:
        insert = "INSERT INTO line_limits VALUES (NULL, ?, ?, ?, ?)"
        self.execute(
            insert,
            line,
            dump_document(LineCriteria, criteria, "a line's limits"),
            author,
            get_utc_timestamp(),
        )

    def list_signed_records(self) -> list[SignedRecord]:
        """Return the signed records, newest first."""
        select = "SELECT line, passage, version, approver, time, note, digest FROM signed_records ORDER BY rowid DESC"
        return [SignedRecord(*row) for row in self.query(select)]

    def add_signed_record(self, record: SignedRecord, html: str) -> None:
        self.execute("INSERT INTO signed_records VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *record, html)

    def get_signed_html(self, record: SignedRecord) -> str:
        select = "SELECT html FROM signed_records WHERE line = ?1 AND passage = ?2 AND version = ?3"
        return self.query(select, *record[:3])[0][0]

    def _query_dataframe(self, select: str, *parameters: object) -> "pd.DataFrame":
        import pandas as pd

        rows = self.query(select, *parameters)
        # An empty result has no column names, so they are read from a row of nulls.
        header_rows = rows or self.query(f"SELECT q.* FROM (SELECT 1) LEFT JOIN ({select}) q", *parameters)
        return pd.DataFrame(list(map(tuple, rows)), columns=header_rows[0].keys())
