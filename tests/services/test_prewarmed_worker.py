from cellqc.jobs import prewarmed_worker, runner
from cellqc.services.grading.batch_jobs import start_batch
from tests.conftest import wait_for_job


def test_prewarmed_worker_grades_one_batch_and_exits_when_stdin_closes(trained_project, stripes, monkeypatch):
    monkeypatch.delenv("CELLQC_SPARE")
    # Prevent any other process from running the job, and the prewarmed worker from being replaced.
    monkeypatch.setattr(runner, "start_detached_process", None)
    monkeypatch.setattr(runner, "start_prewarmed_worker", lambda: None)
    prewarmed_worker.start_prewarmed_worker()
    prewarmed_worker.start_prewarmed_worker()
    batch = start_batch(trained_project, stripes, "Ada")
    assert wait_for_job(trained_project, trained_project.jobs.get_latest("classify").id).state == "done"
    assert trained_project.results.count_finished_inputs(batch.id) == 12
    # The operating system closes this pipe when the dashboard exits, for any reason.
    idle_worker = prewarmed_worker._idle_workers.get_nowait()
    idle_worker.stdin.close()
    assert idle_worker.wait() == 0
