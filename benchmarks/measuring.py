"""Time grading and segmenting full-size fields, uncached: `python -m benchmarks.measuring [COUNT]`."""

import os
import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import report_result, run_command
from benchmarks.fields import MONOLAYER_DIRECTORY, write_plate
from cellqc.jobs.prewarmed_worker import start_prewarmed_worker
from cellqc.services.grading.batch_jobs import start_batch
from cellqc.services.jobs import cancel_job
from cellqc.services.projects.templates import create_project_from_template, get_template
from cellqc.services.training.models import import_model

# The assumed time between opening the dashboard and adding the images.
PREWARM_SECONDS = 6


@contextmanager
def report_time(title):
    """Report the block's wall time, and the CPU time of the subprocesses that ended during it."""

    def read_clocks():
        return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = read_clocks()
    yield
    for name, before, after in zip(("on the clock", "of processor time"), start, read_clocks(), strict=True):
        report_result(f"{title}: s {name}", round(after - before, 1))


def create_project_with_model(model_path, workspace):
    os.environ["CELLQC_WORKSPACE"] = str(workspace)
    project = create_project_from_template(get_template("colonies"), "benchmark")
    import_model(project, model_path, "benchmark")
    return project


def time_project_batch(model_path, plate_directory, directory):
    project = create_project_with_model(model_path, directory / "whole")
    with report_time("In a project"):
        run_command("add", plate_directory, workspace=project.workspace_directory)
    assert len(project.measurements.get_by_image()) == len(list(plate_directory.iterdir()))


def time_first_result(title, model_path, plate_directory, workspace):
    project = create_project_with_model(model_path, workspace)
    start, batch = time.perf_counter(), start_batch(project, plate_directory, "benchmark")
    while not project.results.count_finished_inputs(batch.id) and project.jobs.is_any_active("classify"):
        time.sleep(0.05)
    report_result(
        f"From a drop to its first stored result, {title}: s", round(time.perf_counter() - start, 1)
    )
    job = project.jobs.get_latest("classify")
    cancel_job(project, job, "Ada")
    with project.jobs.create_lock(job.id):
        assert project.results.count_finished_inputs(batch.id)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        plate_directory, model_path = (
            write_plate(directory / "plate", int([*sys.argv, 96][1])),
            directory / "model",
        )
        run_command("train", MONOLAYER_DIRECTORY, "--out", model_path, workspace=directory / "training")
        with report_time("classify"):
            run_command(
                "classify",
                model_path,
                plate_directory,
                "--out",
                directory / "grades.csv",
                workspace=directory / "files",
            )
        with report_time("Then measure"):
            run_command(
                "measure", plate_directory, "--out", directory / "colonies.csv", workspace=directory / "files"
            )
        time_project_batch(model_path, plate_directory, directory)
        time_first_result("in a new process", model_path, plate_directory, directory / "cold")
        start_prewarmed_worker()
        time.sleep(PREWARM_SECONDS)
        time_first_result("on a running dashboard", model_path, plate_directory, directory / "warm")
