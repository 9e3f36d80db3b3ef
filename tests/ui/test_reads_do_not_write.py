import pytest
from streamlit.testing.v1 import AppTest

from cellqc import api
from cellqc.core.resources import get_dashboard_directory
from cellqc.jobs.runner import run_job
from cellqc.services import jobs
from cellqc.services.cultures import records, today, well_summaries
from cellqc.services.cultures.lines import get_latest_culture_summaries
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.measurement.project import set_colony_segmenter
from cellqc.services.placement.layouts import apply_layout, preview_layout, read_layout
from cellqc.services.reporting.batch_table import export_batch_csv
from tests.plate_project import write_field
from tests.write_tracking import record_write_services

PAGE_NAMES = sorted(path.name for path in (get_dashboard_directory() / "pages").glob("*.py"))


def run_job_in_process(project, job_id, kind):
    if kind == "paint":  # It only fills the cache, and needs the encoder.
        project.jobs.finish(job_id, "done")
    else:
        run_job(project, job_id)


@pytest.fixture
def project(trained_project, tmp_path, monkeypatch):
    """A project with labels, a model, a graded plate, a layout and a dead job. Its jobs run in this process."""
    monkeypatch.setattr(jobs, "launch_job", run_job_in_process)
    project = trained_project
    set_colony_segmenter(project, "texture-colonies", "Ada")
    for seed, name in enumerate(["Run7_A1_1_01d00h00m", "Run7_A1_1_02d00h00m", "Run7_B1_1_02d00h00m"]):
        write_field(tmp_path / "plate" / f"{name}.png", "good", seed)
    classify_batch(project, batch=create_batch(project, "Monday", "Ada").id, paths=[tmp_path / "plate"])
    apply_layout(project, read_layout(project, "layout.csv", b"well,line,passage\nA1,H9,3"), "Ada")
    project.jobs.update_progress(project.jobs.add("train", {"author": "Ada"}), "Reading images", 1, 2)
    return project


def dump_database(project):
    """Return every row but those of Paint's jobs: each new session there starts one, which only fills the cache."""
    tables = project.database.query(
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'sqlite_sequence'"
    )
    queries = {name: f"SELECT * FROM {name}" for (name,) in tables}
    queries["jobs"] += " WHERE kind != 'paint'"
    return {name: list(map(tuple, project.database.query(query))) for name, query in queries.items()}


def render_every_view():
    assert PAGE_NAMES
    for page_name in PAGE_NAMES:
        app = AppTest.from_file(get_dashboard_directory() / "app.py", default_timeout=120)
        app.switch_page(f"pages/{page_name}").run()
        assert not app.exception and not app.error, page_name
        view_names = [name for menu in app.segmented_control if menu.label == "View" for name in menu.options]
        for view_name in view_names[1:]:
            next(menu for menu in app.segmented_control if menu.label == "View").set_value(view_name).run()
            assert not app.exception and not app.error, (page_name, view_name)


def test_pages_and_read_services_leave_the_database_unchanged(project):
    # On a first visit, pages start the jobs that compute missing results, and Label draws its first queue.
    with record_write_services() as service_names:
        render_every_view()
    assert service_names == {"start_job", "LabelingSession.build_queue"}

    expected_rows = dump_database(project)
    render_every_view()
    assert len(today.build_work_list(project).tasks) == len(get_latest_culture_summaries(project)) == 2
    assert len(api.wells()) == 3 and well_summaries.build_image_rows(project)
    assert "H9" in records.render_record_html(project, records.build_record_draft(project, "H9", "3"))
    assert len(preview_layout(project, read_layout(project, "other.csv", b"well,line\nB1,H1"))) == 1
    assert export_batch_csv(project, project.results.list_batches()[0]) and api.batch_report()
    assert project.jobs.get_latest("train").state == "dead"
    assert dump_database(project) == expected_rows
