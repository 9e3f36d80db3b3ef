import os
import shutil
from contextlib import suppress

import pytest

from cellqc.core.errors import InvalidParameterError
from cellqc.io import discovery
from cellqc.io.formats import detect_format
from cellqc.services.grading.review import compute_weekly_agreement, submit_review
from cellqc.services.grading.watch import DirectoryWatcher
from cellqc.storage.workspace import Workspace
from tests.conftest import write_stripes


@pytest.fixture
def watched_directory(tmp_path):
    return write_stripes(tmp_path / "imager", count=2, seed=1)


def create_watcher(project, directory, spot_check_fraction=0, settle_seconds=0):
    return DirectoryWatcher(project, directory, "Imager", spot_check_fraction, settle_seconds)


def list_results(project):
    return [
        result
        for batch in project.results.list_batches()
        for result in project.results.list_for_batch(batch.id)
    ]


def test_watcher_grades_each_image_once_unless_pixels_change(trained_project, watched_directory, stripes):
    first_watcher = create_watcher(trained_project, watched_directory)
    assert (first_watcher.poll_directory(), first_watcher.poll_directory()) == (4, 0)
    write_stripes(watched_directory, count=1, seed=2)
    os.utime(watched_directory / "fine" / "img1000.png", (1, 1))
    assert create_watcher(trained_project, watched_directory).poll_directory() == 2
    shutil.copy(stripes / "fine" / "img0.png", watched_directory / "fine" / "img1000.png")
    assert first_watcher.poll_directory() == 1
    assert len(list_results(trained_project)) == 7 and len(trained_project.results.list_batches()) == 1


def test_watcher_waits_for_partially_written_file(trained_project, watched_directory):
    assert create_watcher(trained_project, watched_directory, settle_seconds=60).poll_directory() == 0
    path, watcher = (
        watched_directory / "fine" / "img1000.png",
        create_watcher(trained_project, watched_directory),
    )
    complete_bytes = path.read_bytes()
    path.write_bytes(complete_bytes[:1000])
    assert watcher.poll_directory() == 3
    path.write_bytes(complete_bytes)
    assert watcher.poll_directory() == 1
    assert all(result.grade for result in list_results(trained_project))


def test_watcher_reports_corrupt_file_once(trained_project, watched_directory):
    (watched_directory / "broken.png").write_bytes(
        (watched_directory / "fine" / "img1000.png").read_bytes()[:1000]
    )
    assert [
        create_watcher(trained_project, watched_directory).process_existing_files() for _ in range(2)
    ] == [5, 0]


def test_watcher_resumes_when_directory_is_reconnected(trained_project, watched_directory, tmp_path):
    watcher = create_watcher(trained_project, watched_directory)
    watched_directory.rename(tmp_path / "away")
    assert watcher.poll_directory() == 0
    (tmp_path / "away").rename(watched_directory)
    assert watcher.poll_directory() == 4


def test_acquire_lock_rejects_second_watcher(trained_project, watched_directory):
    with (
        create_watcher(trained_project, watched_directory).acquire_lock(),
        pytest.raises(InvalidParameterError, match="already"),
    ):
        create_watcher(trained_project, watched_directory).acquire_lock().__enter__()


def test_watcher_spot_checks_await_review_and_measure_agreement(trained_project, watched_directory):
    create_watcher(trained_project, watched_directory, spot_check_fraction=1).poll_directory()
    spot_checks = [
        final_grade
        for final_grade in trained_project.grades.list_for_batch(1)
        if final_grade.result.spot_check
    ]
    assert len(spot_checks) >= 2 and trained_project.grades.count_by_state_and_grade(1) == {
        ("waiting", ""): 4
    }
    submit_review(trained_project, spot_checks[0], spot_checks[0].suggestion, "Ben")
    submit_review(trained_project, spot_checks[1], "other", "Ben")
    # A revised answer is not blind, because the grade is visible by then.
    submit_review(
        trained_project,
        trained_project.grades.get(spot_checks[1].result.id),
        spot_checks[1].suggestion,
        "Ben",
    )
    assert list(compute_weekly_agreement(trained_project, 1).values()) == [(1, 2)]
    assert trained_project.labels.get_current()[spot_checks[0].result.sample_id].origin == "person"


def test_watcher_reopens_finished_files_only_after_change(
    trained_project, watched_directory, stripes, monkeypatch
):
    watcher, opened_names = create_watcher(trained_project, watched_directory), []
    assert watcher.process_existing_files() == 4
    write_stripes(watched_directory, count=1, seed=2)
    assert watcher.poll_directory() == 2
    monkeypatch.setattr(
        discovery, "detect_format", lambda path: opened_names.append(path.name) or detect_format(path)
    )
    shutil.copy(stripes / "fine" / "img0.png", watched_directory / "fine" / "img1000.png")
    assert watcher.poll_directory() == 1
    assert sorted(opened_names) == ["img1000.png", "img2000.png", "img2001.png"]


def test_watcher_without_model_imports_from_linked_subdirectories(workspace_path, tmp_path):
    project = Workspace().create_project("No model", template="crystallisation")
    (tmp_path / "imager").mkdir()
    with suppress(OSError):
        (tmp_path / "imager/linked").symlink_to(write_stripes(tmp_path / "elsewhere", count=1))
    if not (tmp_path / "imager/linked").is_dir():
        pytest.skip("this account may not make links")
    watcher = create_watcher(project, tmp_path / "imager")
    assert not project.watched_files.get_last_import_time(str(watcher.directory))
    assert (watcher.poll_directory(), watcher.poll_directory()) == (2, 0)
    assert (
        project.watched_files.get_last_import_time(str(watcher.directory))
        and len(project.results.list_batches()) == 1
    )
