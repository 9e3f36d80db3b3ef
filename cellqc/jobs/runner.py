"""Run each job in its own process, which outlives a browser refresh."""

import logging
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from cellqc.core.errors import CellQCError, JobCanceledError, format_error_message, get_error_code
from cellqc.core.logging import configure_logging, log_error
from cellqc.jobs.prewarmed_worker import start_prewarmed_worker, submit_to_prewarmed_worker
from cellqc.jobs.processes import start_detached_process
from cellqc.storage.project import Project

# Named explicitly, because `__name__` is "__main__" in a job's process.
_logger = logging.getLogger("cellqc.jobs.runner")

_PROGRESS_INTERVAL_SECONDS = 0.2
# Each is called with the project, `progress` and the stored arguments. Only the kind is stored.
JOB_HANDLERS = {
    "import": "cellqc.services.job_handlers:run_import_job",
    "classify": "cellqc.services.job_handlers:run_classification_job",
    "regrade": "cellqc.services.job_handlers:run_regrading_job",
    "watch": "cellqc.services.job_handlers:run_watch_job",
    "measure": "cellqc.services.job_handlers:run_measurement_job",
    "paint": "cellqc.services.job_handlers:run_annotation_job",
    "prepare labelling": "cellqc.services.job_handlers:run_pool_preparation_job",
    "labelling round": "cellqc.services.job_handlers:run_labeling_round_job",
    "audit": "cellqc.services.job_handlers:run_label_check_job",
    "curves": "cellqc.services.job_handlers:run_learning_curves_job",
    "train": "cellqc.services.job_handlers:run_training_job",
    "comparison": "cellqc.services.job_handlers:run_comparison_job",
    "model-comparison": "cellqc.services.job_handlers:run_model_comparison_job",
    "adopt": "cellqc.services.job_handlers:run_adoption_job",
    "members": "cellqc.services.job_handlers:run_member_scoring_job",
    "separation": "cellqc.services.job_handlers:run_separation_job",
    "export": "cellqc.services.job_handlers:run_export_job",
    "demo": "cellqc.demo.projects:run_demo_job",
}
# The kinds that add results to a batch.
GRADING_JOB_KINDS = ("classify", "regrade", "demo")
# The kinds whose function takes `author`, which is then one of the stored arguments.
KINDS_WITH_AUTHOR = ("import", "watch", "labelling round", "train", "comparison", "model-comparison", "adopt")


def launch_job(project: Project, job_id: int, kind: str) -> None:
    """Run a stored job in the prewarmed worker, or else in a new process."""
    log_path = project.directory / "jobs" / f"{job_id}.log"
    prewarmed_worker = (
        submit_to_prewarmed_worker(project.directory, job_id, log_path) if kind in GRADING_JOB_KINDS else None
    )
    process = prewarmed_worker or start_detached_process(
        ["-m", __name__, project.directory, str(job_id)], log_path
    )

    def monitor_process() -> None:
        if exit_code := process.wait():
            _logger.error(
                "The process of job %d (%s) exited with code %d; see %s", job_id, kind, exit_code, log_path
            )
            with suppress(CellQCError):  # The project is gone, or its disk is full.
                project.jobs.finish(job_id, "dead")
        if prewarmed_worker:
            start_prewarmed_worker()

    threading.Thread(target=monitor_process, daemon=True).start()


def run_job(project: Project, job_id: int) -> None:
    last_report_time = 0.0

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_report_time
        if done == 0 or time.monotonic() - last_report_time > _PROGRESS_INTERVAL_SECONDS:
            last_report_time = time.monotonic()
            if not project.jobs.update_progress(job_id, stage, done, total):
                raise JobCanceledError

    job = project.jobs.get(job_id)
    job_name = f"Job {job_id} ({job.kind}) of project {project.directory.name}"
    with project.jobs.create_lock(job_id):
        try:
            _logger.info("%s started", job_name)
            report_progress("Starting", 0, 0)
            result = resolve_name(JOB_HANDLERS[job.kind])(project, report_progress, job.arguments)
            project.jobs.finish(job_id, "done", result=result)
            _logger.info("%s finished", job_name)
        except JobCanceledError:
            _logger.info("%s was canceled", job_name)
            project.jobs.finish(job_id, "cancelled")
        except Exception as error:
            log_error(_logger, job_name, error)
            project.jobs.finish(
                job_id, "failed", format_error_message(error), error_code=get_error_code(type(error))
            )


if __name__ == "__main__":
    configure_logging()
    run_job(Project(Path(sys.argv[1])), int(sys.argv[2]))
