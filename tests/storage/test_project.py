import sqlite3
import subprocess
import sys
import zipfile

import pytest

from cellqc.core.cache import DiskCache
from cellqc.core.errors import InvalidParameterError, WorkspaceError
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.reporting.batch_table import export_batch_csv
from cellqc.services.training.models import open_model
from cellqc.storage.archive import export_project, restore_project
from cellqc.storage.workspace import Workspace


@pytest.fixture
def project(workspace_path):
    project = Workspace().create_project("Lab'; --", ["good", "bad"])
    project.samples.add_image("a.png", "ab")
    return project


def get_current_class_names(project):
    return {sample_id: label.name for sample_id, label in project.labels.get_current().items()}


def test_labels_prefer_human_and_revert_on_withdrawal(project):
    project.labels.add({1: "GOOD "}, "Ada")
    project.labels.add({1: "bad"}, "Ben")
    project.labels.add({1: "good"}, "model", "machine")
    assert get_current_class_names(project) == {1: "bad"}
    project.labels.add({1: None}, "Ben")
    assert get_current_class_names(project) == {1: "good"} and len(project.labels.get_history()) == 4


def test_classes_keep_labels_and_former_names_after_rename_and_merge(project):
    project.labels.add({1: "bad"}, "Ada")
    project.classes.rename("bad", "poor")
    with pytest.raises(InvalidParameterError, match="Merge"):
        project.classes.rename("poor", "Good")
    project.classes.merge("poor", "good")
    assert get_current_class_names(project) == {1: "good"} and project.classes.list_names() == ["good"]
    assert project.classes.find_id("bad") == project.classes.find_id("good")


def test_database_rejects_newer_format_without_changes(project):
    project.database.query("PRAGMA user_version = 99")
    with pytest.raises(WorkspaceError, match="newer CellQC"):
        Workspace().resolve_project()
    assert sqlite3.connect(project.database.path).execute("PRAGMA user_version").fetchone() == (99,)


def test_database_reports_full_disk_and_keeps_data(project):
    project.labels.add({1: "good"}, "Ada")
    project.database.query("PRAGMA max_page_count = 1")
    with pytest.raises(WorkspaceError, match="free space"):
        project.labels.add({1: "bad"}, "x" * 100_000)
    assert get_current_class_names(Workspace().resolve_project()) == {1: "good"}


def test_labels_survive_killed_concurrent_writers(project):
    script = (
        "import sys; from cellqc.storage.workspace import Workspace\n"
        "project = Workspace().resolve_project()\n"
        "while True: project.labels.add({1: 'good'}, sys.argv[1]); print(end='.', flush=True)"
    )
    processes = {
        author: subprocess.Popen([sys.executable, "-c", script, author], stdout=subprocess.PIPE)
        for author in ("Ada", "Ben")
    }
    for author, process in processes.items():
        confirmed_count = len(process.stdout.read(25))
        process.kill()
        confirmed_count += len(process.communicate()[0])
        assert (
            25
            <= confirmed_count
            <= sum(label.author == author for label in project.labels.get_history())
            <= confirmed_count + 1
        )


def test_disk_cache_treats_corrupt_entry_as_miss(tmp_path):
    cache = DiskCache(tmp_path)
    cache.put("abc", b"features")
    assert cache.get("abc") == b"features"
    (tmp_path / "ab" / "abc").write_bytes(b"")
    assert cache.get("abc") is None


def test_restore_project_round_trips_to_another_workspace(trained_project, stripes, tmp_path):
    batch = create_batch(trained_project, "Monday", "Ada")
    classify_batch(trained_project, batch=batch.id, paths=[stripes])
    expected = (
        export_batch_csv(trained_project, batch),
        trained_project.labels.get_history(),
        trained_project.settings,
    )
    export_project(trained_project, tmp_path / "export")
    Workspace().delete_project(trained_project)
    assert Workspace().list_projects().projects == []

    restored = restore_project(Workspace(tmp_path / "elsewhere"), tmp_path / "export")
    assert (export_batch_csv(restored, batch), restored.labels.get_history(), restored.settings) == expected
    assert open_model(restored, restored.models.get_active()).classes == ["coarse", "fine"]
    image_record = restored.samples.list_images()[0]
    assert (
        restored.get_file_path(image_record.content_hash).read_bytes()
        == (stripes / image_record.name).read_bytes()
    )


def test_restore_project_rejects_truncated_export_and_ignores_unknown_members(trained_project, tmp_path):
    export_path, workspace = tmp_path / "export", Workspace(tmp_path / "elsewhere")
    export_project(trained_project, export_path)
    (tmp_path / "cut").write_bytes(export_path.read_bytes()[:-200])
    with pytest.raises(WorkspaceError, match="cut short"):
        restore_project(workspace, tmp_path / "cut")
    assert list((workspace.directory / "projects").iterdir()) == []
    with zipfile.ZipFile(export_path, "a") as archive:
        archive.writestr("../../stray.txt", "")
    restore_project(workspace, export_path)
    assert list(tmp_path.rglob("stray.txt")) == []
