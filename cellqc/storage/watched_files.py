"""The files that have been processed in watched directories."""

from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.repository import Repository


class WatchedFileRepository(Repository):
    def get_processed_files(self, directory: str) -> dict[str, tuple[str, str]]:
        """Return, by file name, the signature (size and modification time) and the outcome (fingerprint or
        error).
        """
        rows = self.query("SELECT name, stamp, outcome FROM watched WHERE folder = ?", directory)
        return {file_name: (file_signature, outcome) for file_name, file_signature, outcome in rows}

    def mark_processed(
        self, directory: str, file_name: str, file_signature: str, outcome: str, is_image: bool
    ) -> None:
        self.execute(
            "INSERT OR REPLACE INTO watched VALUES (?, ?, ?, ?, ?)",
            directory,
            file_name,
            file_signature,
            outcome,
            get_utc_timestamp() if is_image else "",
        )

    def get_last_import_time(self, directory: str) -> str:
        """Return the time of the last image import from `directory`, or "" if there is none."""
        return self.query("SELECT coalesce(max(time), '') FROM watched WHERE folder = ?", directory)[0][0]

    def list_latest_job_ids(self) -> list[int]:
        """Return the id of the newest watch job of each directory."""
        select = "SELECT max(id) FROM jobs WHERE kind = 'watch' GROUP BY json_extract(arguments, '$.folder')"
        return [job_id for (job_id,) in self.query(select)]
