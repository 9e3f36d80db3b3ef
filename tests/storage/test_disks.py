"""Workspaces with open files, full caches, and synced or network directories."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from cellqc.core.cache import DiskCache, build_image_cache_key
from cellqc.core.errors import WorkspaceError
from cellqc.core.filesystem import to_extended_path
from cellqc.storage import database, disks
from cellqc.storage.workspace import Workspace


def test_delete_project_succeeds_with_open_connections(tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    project = workspace.create_project("Old")
    long_directory = to_extended_path(project.directory / ("a" * 150) / ("b" * 150))
    long_directory.mkdir(parents=True)
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(lambda: project.name).result() == "Old"
        workspace.delete_project(project)
        assert workspace.list_projects() == ([], [])
        assert isinstance(executor.submit(project.rename, "New").exception(), WorkspaceError)
    workspace.remove_stale_files()
    assert not list(project.directory.parent.iterdir())


def test_delete_project_evicts_only_unshared_cache_entries(tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    cache, (deleted_project, remaining_project) = (
        DiskCache(workspace.directory / "cache"),
        map(workspace.create_project, ("Old", "Kept")),
    )
    for name in "own", "shared":
        (tmp_path / name).write_text(name)
    unshared_key, shared_key = (
        build_image_cache_key(deleted_project.store_file(tmp_path / name), "thumbnail")
        for name in ("own", "shared")
    )
    remaining_project.store_file(tmp_path / "shared")
    for key in unshared_key, shared_key:
        cache.put(key, b"thumbnail")
    workspace.delete_project(deleted_project)
    assert (cache.get(unshared_key), cache.get(shared_key)) == (None, b"thumbnail")


def test_disk_cache_evicts_least_recently_used_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLQC_CACHE_GB", "0.001")
    cache = DiskCache(tmp_path)
    cache.put("daily", b"kept")
    for index in range(300):
        cache.put(f"{index:03}", bytes(10_000))
        for path in tmp_path.glob(f"*/{index:03}"):
            os.utime(path, (10**9 + index, 10**9 + index))
        assert cache.get("daily") == b"kept"
    assert 800_000 < sum(path.stat().st_size for path in tmp_path.glob("*/*")) < 1_100_000
    assert cache.get("000") is None and cache.get("299")


@pytest.mark.parametrize("name", ["OneDrive - University", "Dropbox (Lab)", "Library/CloudStorage/Box-Box"])
def test_workspace_rejects_synced_directory_before_writing(tmp_path, name):
    with pytest.raises(WorkspaceError):
        Workspace(tmp_path / name / "cellqc")
    assert not (tmp_path / name).exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no mount table")
def test_is_on_network_uses_innermost_mount(monkeypatch):
    mounts = {"/": "ext4", "/lab": "cifs", "/lab/scratch": "xfs"}
    partitions = [
        SimpleNamespace(mountpoint=mount_point, fstype=filesystem)
        for mount_point, filesystem in mounts.items()
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: partitions)
    results = [disks.is_on_network.__wrapped__(Path(path)) for path in ("/lab/a", "/lab/scratch/a", "/label")]
    assert results == [True, False, False]


def test_database_disables_write_ahead_log_on_network(tmp_path, monkeypatch):
    project = Workspace(tmp_path / "workspace").create_project("Shared", ["good"])
    project.database.close()
    monkeypatch.setattr(database, "is_on_network", lambda directory: True)
    assert Workspace(tmp_path / "workspace").resolve_project().classes.list_names() == ["good"]
    with closing(sqlite3.connect(project.database.path)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)
