import re
import shutil

import pytest
from typer.testing import CliRunner

from cellqc import api
from cellqc.cli import app
from cellqc.core.errors import InvalidParameterError
from cellqc.io.discovery import discover_images
from cellqc.services.comparison.separation import compute_grade_separation
from cellqc.services.cultures.records import approve_record, build_record_draft, list_record_subjects
from cellqc.services.cultures.well_summaries import get_well_summaries
from cellqc.services.measurement.project import measure_images
from cellqc.services.placement.corrections import correct_wells
from cellqc.services.placement.synchronization import delete_batch
from cellqc.services.projects.classes import get_class_colors
from cellqc.services.reporting.batch_wells import render_batch_wells, render_file_wells
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.workspace import Workspace
from tests.plate_project import create_graded_plate_project, write_field


@pytest.fixture(scope="module")
def prebuilt_plate(tmp_path_factory):
    directory = tmp_path_factory.mktemp("graded")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CELLQC_WORKSPACE", str(directory / "workspace"))
        project, batch = create_graded_plate_project(directory)
        measure_images(project, images=project.results.list_image_ids(batch.id))
    project.database.close()
    return directory, batch


@pytest.fixture
def project_and_batch(prebuilt_plate, workspace_path, tmp_path):
    shutil.copytree(prebuilt_plate[0], tmp_path, dirs_exist_ok=True)
    return Workspace().resolve_project(), prebuilt_plate[1]


def test_get_well_summaries_reflects_grades_labels_and_criterion(project_and_batch):
    project, batch = project_and_batch

    def get_verdicts():
        return get_well_summaries(project, last_only=True).verdict.tolist()

    assert get_verdicts() == ["within limit", "over limit", "undecided"]
    assert get_well_summaries(project, last_only=True).finding[1] == "1 of 2 colonies graded bad"
    sample_ids = [result.sample_id for result in project.results.list_for_batch(batch.id)]
    project.labels.add({sample_ids[-1]: "bad"}, "Bo")
    project.labels.add({sample_ids[7]: None}, "Bo", unusable=True)
    assert get_verdicts() == ["within limit", "within limit", "over limit"]
    project.update_settings(max_bad_fraction=0.9)
    assert get_verdicts()[-1] == "within limit"


def test_approve_record_is_immutable_and_versions_corrections(project_and_batch):
    project, batch = project_and_batch
    correct_wells(
        project, "run7", {well: {"line": "<i>H9", "passage": "3"} for well in ("A01", "A02")}, "Ann"
    )
    (subject,) = list_record_subjects(project)
    reviewed_digest = build_record_draft(project, *subject).digest
    first_version, repeated_version = (
        approve_record(project, *subject, reviewed_digest, name) for name in ("Sue", "Tom")
    )
    html = CultureRepository(project.database).get_signed_html(first_version)
    assert first_version == repeated_version and html.count('class="lead"') == 1
    assert html.count("data:image/jpeg") - 1 == html.count("<svg") == html.count('class="bar"') == 2
    assert "approved by Sue" in html and "First &lt;model&gt;" in html and "<i>" not in html
    project.labels.add({project.results.list_for_batch(batch.id)[0].sample_id: "bad"}, "Bo")
    changed_digest = build_record_draft(project, *subject).digest
    for digest, note in [(reviewed_digest, "Read before the change"), (changed_digest, "")]:
        with pytest.raises(InvalidParameterError):
            approve_record(project, *subject, digest, "Sue", note)
    second_version = approve_record(project, *subject, changed_digest, "Sue", "One grade was wrong")
    assert second_version.version == 2 and "<td>Bo</td>" in CultureRepository(
        project.database
    ).get_signed_html(second_version)
    delete_batch(project, batch.id, "Ann")
    assert (
        list_record_subjects(project) == [subject]
        and CultureRepository(project.database).get_signed_html(first_version) == html
    )


def test_add_command_creates_project_and_applies_layout(workspace_path, tmp_path, encoder):
    for day in (2, 3):
        write_field(tmp_path / f"day{day}/Exp7_Plate_R_p00_0_A01f00d4.png", "good", day)
        (tmp_path / "layout.csv").write_text("well,line\nA1,H9\n", encoding="utf-8")
        paths = [tmp_path / f"day{day}", tmp_path / "layout.csv"][: 4 - day]
        cli_result = CliRunner().invoke(
            app, ["add", *map(str, paths), "--project", "New"], catch_exceptions=False
        )
        assert cli_result.exit_code == 0
    rows = api.wells("New")
    assert [(row["time"], row["line"], row["confluence"] > 0) for row in rows] == [
        (f"day {day}", "H9", True) for day in (2, 3)
    ]
    (tmp_path / "empty").mkdir()
    with pytest.raises(InvalidParameterError):
        api.add(tmp_path / "empty", "New")
    assert len(Workspace().resolve_project("New").results.list_batches()) == 2


def test_report_command_writes_self_contained_escaped_html(project_and_batch, tmp_path):
    project, batch = project_and_batch
    project.labels.add({project.results.list_for_batch(batch.id)[0].sample_id: "bad"}, "<script>Bo</script>")
    cli_result = CliRunner().invoke(
        app, ["report", "--out", str(tmp_path / "report.html")], catch_exceptions=False
    )
    assert cli_result.exit_code == 0
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Within limit: 1 · Over limit: 1 · Undecided: 1" in html
    assert "First &lt;model&gt;" in html
    assert "<td>good</td><td>bad</td><td>corrected</td><td>&lt;script&gt;Bo" in html
    assert re.findall(r'(?:src|href)="(.{5})', html) == ["data:"] * 16
    assert "<script" not in html
    assert "<i>" not in html


def test_report_command_accepts_files_outside_project(workspace_path, tmp_path):
    write_field(tmp_path / "in/well_B02.png", "good", 1)
    (tmp_path / "in/notes.txt").write_text("fed on Monday")
    CliRunner().invoke(
        app, ["report", str(tmp_path / "in"), "--out", str(tmp_path / "r.html")], catch_exceptions=False
    )
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<td>well_B02.png</td><td>2</td>" in html
    assert "notes.txt" in html
    assert not Workspace().list_projects().projects


def test_wells_section_is_same_for_files_and_project(project_and_batch, tmp_path):
    project, batch = project_and_batch
    final_grades, measurements = project.grades.list_for_batch(batch.id), project.measurements.get_by_image()
    fields = [
        (source, measurements[field_grades[0].result.image_id], field_grades)
        for source in discover_images([tmp_path / "plate"])
        if (
            field_grades := [
                final_grade for final_grade in final_grades if final_grade.result.file == source.name
            ]
        )
    ]
    files_section = render_file_wells(fields, get_class_colors(project), ["bad"], True)
    assert files_section == render_batch_wells(project, batch) and "Run7" in files_section


def test_compute_grade_separation_ranks_measurements_by_auc(project_and_batch):
    record = project_and_batch[0].records.get_body(compute_grade_separation(project_and_batch[0]))
    top_measurement = record["ranked"]["bad"][0]
    bad_values, good_values = (
        [
            value
            for value, label in zip(
                record["values"][top_measurement["measurement"]], record["labels"], strict=True
            )
            if label == grade
        ]
        for grade in ("bad", "good")
    )
    assert len(bad_values) == len(good_values) == 6
    assert top_measurement["auc"] == pytest.approx(
        sum(
            (bad_value > good_value) == top_measurement["higher"]
            for bad_value in bad_values
            for good_value in good_values
        )
        / 36
    )
    assert top_measurement["auc"] >= record["ranked"]["bad"][-1]["auc"] >= 0.5
