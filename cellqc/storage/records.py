"""JSON documents stored in a project, such as labeling rounds and comparisons."""

import json
from typing import Any

from cellqc.compat.documents_1 import upgrade_record
from cellqc.core.record_types import RecordHeader
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.repository import Repository
from cellqc.storage.schemas.document import dump_document, validate_document
from cellqc.storage.schemas.records import get_record_schema


def _dump_body(kind: str, body: Any) -> str:
    return dump_document(get_record_schema(kind), body, f"a {kind!r} record")


class RecordRepository(Repository):
    """Each body is validated against its kind's schema, both when it is written and when it is read."""

    def add(self, kind: str, name: str, body: Any) -> int:
        insert = "INSERT INTO records VALUES (NULL, ?1, ?2, ?3, ?4)"
        return self.execute(insert, kind, name, get_utc_timestamp(), _dump_body(kind, body))

    def list_by_kind(self, kind: str) -> list[RecordHeader]:
        """Return the headers of the records of `kind`, newest first."""
        select = "SELECT id, name, created FROM records WHERE kind = ?1 ORDER BY id DESC"
        return [RecordHeader(*row) for row in self.query(select, kind)]

    def get_latest_body(self, kind: str) -> Any:
        """Return the body of the newest record of `kind`, or None."""
        return next((self.get_body(record.id) for record in self.list_by_kind(kind)), None)

    def get_body(self, record_id: int) -> Any:
        kind, body_json = self.query("SELECT kind, body FROM records WHERE id = ?1", record_id)[0]
        body = upgrade_record(kind, json.loads(body_json))
        return validate_document(get_record_schema(kind), body, f"{kind!r} record {record_id}")

    def update_body(self, record_id: int, body: Any) -> None:
        kind = self.query("SELECT kind FROM records WHERE id = ?1", record_id)[0][0]
        self.execute("UPDATE records SET body = ?2 WHERE id = ?1", record_id, _dump_body(kind, body))

    def delete(self, record_id: int) -> None:
        self.execute("DELETE FROM records WHERE id = ?1", record_id)
