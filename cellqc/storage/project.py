"""One project: its settings, its files and its repositories."""

import json
import shutil
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellqc.compat.documents_1 import upgrade_settings
from cellqc.core.errors import UnreadableImageError, WorkspaceError
from cellqc.core.filesystem import (
    FILE_CHANGED_MESSAGE,
    compute_file_hash,
    to_extended_path,
    translate_read_errors,
    write_atomically,
)
from cellqc.core.record_types import ProjectSummary
from cellqc.storage.calibrations import CalibrationRepository
from cellqc.storage.classes import ClassRepository
from cellqc.storage.database import Database
from cellqc.storage.grades import FinalGradeRepository
from cellqc.storage.jobs import JobRepository
from cellqc.storage.labels import LabelRepository
from cellqc.storage.measurements import MeasurementRepository
from cellqc.storage.models import ModelRepository
from cellqc.storage.records import RecordRepository
from cellqc.storage.results import ResultRepository
from cellqc.storage.rules import GradingRuleRepository
from cellqc.storage.samples import SampleRepository
from cellqc.storage.schemas import project as schema
from cellqc.storage.schemas.document import dump_document, validate_document
from cellqc.storage.settings import ProjectSettings, decode_settings, encode_settings
from cellqc.storage.specimens import SpecimenRepository
from cellqc.storage.watched_files import WatchedFileRepository

DATABASE_NAME = "project.sqlite"


def read_project_summary(directory: Path) -> ProjectSummary:
    """Read a project of any released format, without migrating it or writing to it."""
    select = """SELECT name, opened,
        iif(json_extract(settings, '$.synthetic'), json_extract(settings, '$.template'), NULL) FROM project"""
    with closing(Database(directory / DATABASE_NAME, read_only=True)) as database:
        if not (database.get_format() and (rows := database.query(select))):
            raise WorkspaceError(f"The project in {directory} is damaged. Restore it from an export.")
        return ProjectSummary(int(directory.name), *rows[0])


class Project:
    """A project, stored entirely in the directory `projects/<id>` of the workspace."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.workspace_directory = directory.parent.parent
        # Holds each upload in its own subdirectory until a job has imported it.
        self.upload_directory = to_extended_path(directory / "incoming")
        self.database = database = Database(directory / DATABASE_NAME)
        self.classes = ClassRepository(database)
        self.samples = SampleRepository(database)
        self.specimens = SpecimenRepository(database)
        self.labels = LabelRepository(database)
        self.models = ModelRepository(database)
        self.results = ResultRepository(database)
        self.grades = FinalGradeRepository(database)
        self.measurements = MeasurementRepository(database)
        self.calibrations = CalibrationRepository(database)
        self.rules = GradingRuleRepository(database)
        self.records = RecordRepository(database)
        self.jobs = JobRepository(database)
        self.watched_files = WatchedFileRepository(database)

    @property
    def id(self) -> int:
        return int(self.directory.name)

    @property
    def last_opened(self) -> float:
        return self._read_column("opened")

    def rename(self, name: str) -> None:
        self.database.execute("UPDATE project SET name = ?", (name,))

    @property
    def name(self) -> str:
        return self._read_column("name")

    @property
    def settings(self) -> ProjectSettings:
        stored = upgrade_settings(json.loads(self._read_column("settings")))
        return decode_settings(validate_document(schema.Settings, stored, "the project's settings"))

    def update_settings(self, **changes: Any) -> None:
        """Store `changes`, whose names are fields of `Settings`."""
        with self.database.transaction():
            document = encode_settings(replace(self.settings, **changes))
            settings_json = dump_document(schema.Settings, document, "the project's settings")
            self.database.execute("UPDATE project SET settings = ?", (settings_json,))

    def mark_opened(self) -> None:
        self.database.execute("UPDATE project SET opened = ?", (time.time(),))

    def store_file(self, path: Path) -> str:
        """Copy `path` into the project unless its content is already there, and return its content hash."""
        with translate_read_errors():
            content_hash = compute_file_hash(path)
        if not self.get_file_path(content_hash).exists():
            with write_atomically(self.get_file_path(content_hash)) as temporary_path:
                shutil.copyfile(path, temporary_path)
                if compute_file_hash(temporary_path) != content_hash:
                    raise UnreadableImageError(FILE_CHANGED_MESSAGE)
        return content_hash

    def discard_uploads(self, paths: Iterable[str | Path]) -> None:
        """Delete the `paths` that are in `upload_directory`. Other paths are the user's files, and are
        kept.
        """
        for path in map(Path, paths):
            if path.parent.parent == self.upload_directory:
                shutil.rmtree(path.parent, ignore_errors=True)

    def get_file_path(self, content_hash: str) -> Path:
        if not content_hash.isalnum():
            raise WorkspaceError("The project is damaged: it names a file outside its folder.")
        return self.directory / "files" / content_hash[:2] / content_hash

    def _read_column(self, column: str) -> Any:
        if not (rows := self.database.query("SELECT * FROM project")):
            raise WorkspaceError(f"The project in {self.directory} is damaged. Restore it from an export.")
        return rows[0][column]
