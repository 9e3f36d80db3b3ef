"""The stored state of background jobs, which run in other processes."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from filelock import FileLock, Timeout

from cellqc.compat.documents_1 import upgrade_job
from cellqc.core.job_types import Job, JobState
from cellqc.storage.repository import Repository
from cellqc.storage.schemas.document import dump_document, validate_document
from cellqc.storage.schemas.jobs import get_job_schema

# How long a new process may take to claim its job.
START_TIMEOUT_SECONDS = 60
# Keeps one thread from mistaking another thread's probe of a job's file lock for the job's process.
_PROBE_LOCK = threading.Lock()


class JobRepository(Repository):
    def add(self, kind: str, arguments: dict[str, Any]) -> int:
        arguments_json = dump_document(
            get_job_schema(kind).arguments, arguments, f"a {kind!r} job's arguments"
        )
        return self.execute(
            "INSERT INTO jobs (kind, arguments, state, started) VALUES (?1, ?2, 'starting', ?3)",
            *(kind, arguments_json, time.time()),
        )

    def create_lock(self, job_id: int) -> FileLock:
        """Return the file lock that the job's process holds. The OS releases it when that process exits or
        is killed.
        """
        return FileLock(self.database.path.parent / "jobs" / f"{job_id}.lock")

    def get(self, job_id: int) -> Job:
        """Return the job. An active one whose process has ended is reported as dead, and nothing is stored."""
        job = self._read(job_id)
        has_start_timed_out = job.state == "starting" and time.time() - job.started > START_TIMEOUT_SECONDS
        if job.state == "running" or has_start_timed_out:
            with _PROBE_LOCK, suppress(Timeout), self.create_lock(job_id).acquire(blocking=False):
                job = self._read(job_id)  # It may have finished since the first read.
                return replace(job, state="dead") if job.active else job
        return job

    def get_latest(self, *kinds: str) -> Job | None:
        """Return the newest job of any of these `kinds`, or None."""
        select = "SELECT max(id) FROM jobs WHERE kind IN (SELECT value FROM json_each(?1))"
        job_id = self.query(select, json.dumps(kinds))[0][0]
        return None if job_id is None else self.get(job_id)

    def get_latest_by_argument(self, argument_name: str, value: int) -> Job | None:
        job_id = self.query(
            "SELECT max(id) FROM jobs WHERE json_extract(arguments, '$.' || ?1) = ?2", argument_name, value
        )[0][0]
        return None if job_id is None else self.get(job_id)

    def is_any_active(self, *kinds: str) -> bool:
        return any(job and job.active for job in map(self.get_latest, kinds))

    def dismiss(self, job_id: int) -> None:
        self.execute("UPDATE jobs SET dismissed = 1 WHERE id = ?1", job_id)

    def update_progress(self, job_id: int, stage: str, done: int, total: int) -> bool:
        """Store the progress, and return False if the job has been canceled."""
        self._update_if_active(
            job_id, "state = 'running', stage = ?2, done = ?3, total = ?4", stage, done, total
        )
        return self._read(job_id).active

    def finish(
        self, job_id: int, state: JobState, message: str = "", result: Any = None, error_code: str = ""
    ) -> None:
        """Store the final `state`. A job that has already finished is not changed."""
        if state == "done":
            kind = self._read(job_id).kind
            validate_document(get_job_schema(kind).result, result, f"a {kind!r} job's result")
        self._update_if_active(
            job_id,
            "state = ?2, message = ?3, result = ?4, error = ?5",
            state,
            message,
            json.dumps(result),
            error_code,
        )

    def _update_if_active(self, job_id: int, assignments: str, *parameters: Any) -> None:
        active_condition = "id = ?1 AND state IN ('starting', 'running')"
        self.execute(f"UPDATE jobs SET {assignments} WHERE {active_condition}", job_id, *parameters)

    def _read(self, job_id: int) -> Job:
        row = self.query("SELECT * FROM jobs WHERE id = ?1", job_id)[0]
        schema, subject = get_job_schema(row["kind"]), f"{row['kind']!r} job {job_id}"
        arguments, result = upgrade_job(row["kind"], json.loads(row["arguments"]), json.loads(row["result"]))
        return Job(
            id=row["id"],
            kind=row["kind"],
            arguments=validate_document(schema.arguments, arguments, subject),
            state=row["state"],
            started=row["started"],
            stage=row["stage"],
            done=row["done"],
            total=row["total"],
            message=row["message"],
            result=validate_document(schema.result if row["state"] == "done" else None, result, subject),
            error_code=row["error"],
            dismissed=bool(row["dismissed"]),
        )
