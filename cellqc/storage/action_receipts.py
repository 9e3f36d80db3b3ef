"""A record of each browser action that has been processed, so that a duplicate is not applied again."""

from cellqc.storage.records import RecordRepository
from cellqc.storage.repository import Repository

_RECORD_KIND = "action receipt"


class ActionReceiptRepository(Repository):
    def add(self, action_id: str, author: str, message: str, sample_ids: list[int]) -> None:
        body = {"author": author, "message": message, "samples": sample_ids}
        RecordRepository(self.database).add(_RECORD_KIND, action_id, body)

    def find(self, action_id: str) -> tuple[str, list[int]] | None:
        """Return the message and the sample ids that were stored for `action_id`, or None."""
        for (record_id,) in self.query(
            "SELECT id FROM records WHERE name = ?2 AND kind = ?1", _RECORD_KIND, action_id
        ):
            document = RecordRepository(self.database).get_body(record_id)
            return document["message"], document["samples"]
        return None
