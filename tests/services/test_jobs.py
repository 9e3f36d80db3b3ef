import subprocess
import sys
import time

import pytest

from cellqc.core.logging import LOG_FILE_NAME
from cellqc.services.jobs import cancel_job, resume_job, start_job
from cellqc.services.training.models import open_model
from tests.conftest import wait_for_job, write_stripes

# Runs a job as a worker process would, but exits abruptly after `call_count` calls of one function.
CRASHING_JOB_SCRIPT = """
import os, pkgutil, sys
from pathlib import Path
from cellqc.storage.project import Project
from cellqc.jobs import runner
directory, job_id, owner, name, call_count = sys.argv[1:]
owner, remaining_calls = pkgutil.resolve_name(owner), iter(range(int(call_count)))
original = getattr(owner, name)
setattr(owner, name, lambda *a, **k: os._exit(9) if next(remaining_calls, None) is None else original(*a, **k))
runner.run_job(Project(Path(directory)), int(job_id))
"""


def run_job_until_crash(project, kind, crash_point, **arguments):
    job_id = project.jobs.add(kind, arguments)
    assert (
        subprocess.run(
            [sys.executable, "-c", CRASHING_JOB_SCRIPT, project.directory, str(job_id), *crash_point]
        ).returncode
        == 9
    )
    job = project.jobs.get(job_id)
    assert job.state == "dead"
    return job


def test_resume_job_completes_killed_import(trained_project, tmp_path):
    directory = write_stripes(tmp_path / "more", seed=1)
    job = run_job_until_crash(
        trained_project, "import", ("os", "fsync", "5"), paths=[str(directory)], author="Ada"
    )
    assert trained_project.samples.count_images() == 12 + 5
    assert wait_for_job(trained_project, resume_job(trained_project, job, "Ada")).state == "done"
    assert len(trained_project.labels.get_history()) == trained_project.samples.count_images() == 24


@pytest.mark.parametrize(
    "crash_point", [("numpy.linalg", "solve", "30"), ("os", "fsync", "1")], ids=["training", "saving"]
)
def test_training_job_crash_leaves_active_model_intact(trained_project, crash_point):
    models_before = trained_project.models.list_all()
    run_job_until_crash(trained_project, "train", crash_point, author="Ada")
    assert trained_project.models.list_all() == models_before
    assert open_model(trained_project, trained_project.models.get_active()).classes == ["coarse", "fine"]


def test_start_job_stores_error_message_and_cancel_job_stops_job(trained_project):
    failing_job_id = start_job(trained_project, "train", author="Ada", recipe="nonesuch")
    canceled_job_id = start_job(trained_project, "train", author="Ada")
    cancel_job(trained_project, trained_project.jobs.get(canceled_job_id), "Ada")
    assert "no recipe called 'nonesuch'" in wait_for_job(trained_project, failing_job_id).message
    log_path = trained_project.workspace_directory / LOG_FILE_NAME
    deadline = time.monotonic() + 120
    while "was canceled" not in log_path.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert (
        trained_project.jobs.get(canceled_job_id).state == "cancelled"
        and len(trained_project.models.list_all()) == 1
    )
