import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cellqc.core.errors import WorkspaceError
from cellqc.storage.migrations import MIGRATIONS
from cellqc.storage.workspace import Workspace

FORMAT_1_ARCHIVE = Path(__file__).parents[1] / "stored" / "0.1.0" / "synthetic.cellqc-project"


@pytest.fixture
def database_paths(workspace_path):
    directories = [workspace_path / "projects" / name for name in "12"]
    for directory in directories:
        shutil.unpack_archive(FORMAT_1_ARCHIVE, directory, "zip")
    return [directory / "project.sqlite" for directory in directories]


def dump_database(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0], sorted(connection.iterdump())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_list_projects_changes_no_file(workspace_path, database_paths):
    Workspace().create_project("Current", synthetic=True, template="colonies").database.close()
    original_files = read_files(workspace_path)
    projects, error_messages = Workspace().list_projects()
    assert [(project.name, project.demo_template) for project in projects][0] == ("Current", "colonies")
    assert [project.id for project in projects[1:]] == [2, 1] and not error_messages
    assert read_files(workspace_path) == original_files


def test_list_projects_reports_empty_database_file(database_paths):
    database_paths[0].write_bytes(b"")
    projects, (error_message,) = Workspace().list_projects()
    assert [project.id for project in projects] == [2] and "damaged" in error_message


def test_open_project_backs_up_and_migrates_only_that_project(database_paths):
    original_dump = dump_database(database_paths[0])
    project = Workspace().resolve_project(1)
    assert project.database.get_format() == max(MIGRATIONS)
    assert dump_database(project.directory / "backups" / "format-1.sqlite") == original_dump
    assert dump_database(database_paths[1]) == original_dump


def test_create_project_makes_no_backup(workspace_path):
    assert not (Workspace().create_project("New").directory / "backups").exists()


def test_migration_rolls_back_when_step_fails(database_paths, monkeypatch):
    original_dump = dump_database(database_paths[0])
    monkeypatch.setitem(MIGRATIONS, 2, [*MIGRATIONS[2], lambda connection: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        Workspace().resolve_project(1)
    assert dump_database(database_paths[0]) == original_dump


def test_migration_does_not_start_when_backup_fails(database_paths):
    original_dump = dump_database(database_paths[0])
    database_paths[0].with_name("backups").touch()
    with pytest.raises((OSError, WorkspaceError)):
        Workspace().resolve_project(1)
    assert dump_database(database_paths[0]) == original_dump
