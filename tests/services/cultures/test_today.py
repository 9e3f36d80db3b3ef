import json
from dataclasses import replace
from datetime import timedelta

import pandas as pd
import pytest
from typer.testing import CliRunner

from cellqc.cli import app
from cellqc.core.errors import InvalidParameterError
from cellqc.core.types import GradingResult
from cellqc.cultures.criteria import CultureCriteria
from cellqc.services.cultures.lines import get_latest_culture_summaries, summarize_cultures_by
from cellqc.services.cultures.today import (
    build_task_rows,
    build_work_list,
    close_vessels,
    mark_action_done,
    record_passage,
)
from cellqc.services.cultures.well_summaries import build_well_rows, get_well_summaries, set_line_criteria
from cellqc.services.placement.corrections import correct_wells, rename_plate
from cellqc.services.placement.synchronization import undo_change
from cellqc.services.projects.classes import rename_class
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.placements import PlacementRepository
from tests.culture_project import MONDAY, create_test_project, import_placeholder_files, store_measurements

WEDNESDAY = MONDAY + timedelta(2, hours=1)


@pytest.fixture
def project(workspace_path):
    return create_test_project()


@pytest.fixture
def add_scans(project, tmp_path):
    """Return a function that adds a daily scan of a well, starting `first_day` days after Monday."""

    def add_well_scans(
        well, confluences, differentiated=None, plate="P", first_day=0, site_count=1, **other_measurements
    ):
        for day, confluence in enumerate(confluences, first_day):
            paths = [f"day{day + 5}/{plate}_R_p00_0_{well}f0{site}d4.TIF" for site in range(site_count)]
            _, image_ids = import_placeholder_files(
                project, tmp_path, paths, modified_at=MONDAY + timedelta(day)
            )
            store_measurements(project, image_ids, confluence, differentiated, **other_measurements)
        return image_ids

    return add_well_scans


def get_actions(project, now=WEDNESDAY):
    return {
        f"{row['plate']} {row['well']}": row["action"]
        for row in build_task_rows(build_work_list(project, now))
    }


def get_snapshot(project, well, vessel_key="p"):
    return next(
        task.snapshot
        for task in build_work_list(project, WEDNESDAY).tasks
        if task.snapshot[:2] == (vessel_key, well)
    )


def test_build_work_list_orders_actions_by_urgency(project, add_scans):
    add_scans("A01", [0, 0, 0])
    add_scans("A02", [0.1, 0.2], first_day=-3)
    add_scans("A03", [0.2, 0.2, 0.21])
    add_scans("A04", [0.1, 0.2, 0.38])
    add_scans("A05", [0.4, 0.7, 0.1])
    add_scans("A06", [0.1, 0.2, 0.38], 0.14)
    add_scans("A07", [0.18, 0.52, 0.8], 0.1)
    add_scans("A08", [0.18, 0.52, 0.8], 0.31)
    add_scans("A09", [0.18, 0.52, 0.9], unsure=True)
    assert list(get_actions(project).items()) == [
        ("P A08", "discard"),
        ("P A07", "passage now"),
        ("P A06", "clean up"),
        ("P A05", "look at it"),
        ("P A09", "look at it"),
        ("P A04", "passage on Friday"),
        ("P A03", "slow growth"),
        ("P A02", "not imaged lately"),
        ("P A01", "nothing to do"),
    ]


def test_set_line_criteria_affects_only_that_line(project, add_scans):
    for well in ("A01", "A02"):
        add_scans(well, [0.6], first_day=2)
    correct_wells(project, "p", {"A01": {"line": "H9"}}, "Ann")
    set_line_criteria(project, "h9", CultureCriteria(passage_confluence=0.6), "Ann")
    assert get_actions(project) == {"P A01": "passage now", "P A02": "nothing to do"}
    set_line_criteria(project, "H9", None, "Ann")
    assert set(get_actions(project).values()) == {"nothing to do"}
    with pytest.raises(InvalidParameterError):
        CultureCriteria(cleanup_threshold=0.5)


def test_mark_action_done_lasts_until_next_scan_and_is_undoable(project, add_scans):
    add_scans("A01", [0.05], 0.2, first_day=1)
    snapshot = get_snapshot(project, "A01")
    change_id, repeated_change_id = (
        mark_action_done(project, [snapshot], "clean up", name, "Scraped") for name in ("Ann", "Bo")
    )
    assert (repeated_change_id, get_actions(project)) == (None, {"P A01": "nothing to do"})
    (recorded_change,) = PlacementRepository(project.database).list_changes("action")
    assert (recorded_change.author, recorded_change.note) == ("Ann", "Scraped")
    undo_change(project, change_id, "Ann")
    assert get_actions(project) == {"P A01": "clean up"}
    add_scans("A01", [0.1], 0.2, first_day=2)
    # The snapshot predates the new scan, so marking it done does not apply to that scan.
    mark_action_done(project, [snapshot], "clean up", "Ann")
    assert get_actions(project) == {"P A01": "clean up"}


@pytest.mark.parametrize("recorded_late", [False, True])
def test_record_passage_starts_daughters_and_explains_confluence_drop(project, add_scans, recorded_late):
    add_scans("A01", [0.5, 0.8])
    correct_wells(project, "p", {"A01": {"line": "H9", "passage": "P31"}}, "Ann")
    if recorded_late:
        add_scans("A01", [0.1], first_day=2)
        assert get_actions(project) == {"P A01": "look at it"}
    snapshot, tuesday = get_snapshot(project, "A01"), (MONDAY + timedelta(1)).date()
    change_ids = [record_passage(project, snapshot, "P", ["a1", "B1"], "Bo", day=tuesday) for _ in range(2)]
    assert change_ids[1] is None
    if not recorded_late:
        add_scans("A01", [0.1], first_day=2)
    rename_plate(project, "p", "Q", "Ann")
    rows = build_well_rows(project, get_well_summaries(project))
    assert [(row["line"], row["passage"], row["operator"]) for row in rows] == [("H9", "31", "")] * 2 + [
        ("H9", "32", "Bo")
    ]
    assert [action.split()[0] for action in get_actions(project).values()] == ["passage", "nothing"]
    undo_change(project, change_ids[0], "Bo")
    assert get_actions(project) == {"Q A01": "look at it"}


def test_record_passage_to_new_plate_applies_to_its_first_scan(project, add_scans):
    add_scans("A01", [0.5, 0.8])
    correct_wells(project, "p", {"A01": {"line": "H9", "passage": "12+5"}}, "Ann")
    record_passage(project, get_snapshot(project, "A01"), "Next 1", ["B2"], "Bo", day=WEDNESDAY.date())
    assert get_actions(project) == {"Next 1 B02": "nothing to do"}
    assert get_actions(project, WEDNESDAY + timedelta(9)) == {"Next 1 B02": "not imaged lately"}
    add_scans("B02", [0.1], plate="next_01", first_day=3)
    assert get_well_summaries(project)[["line", "passage"]].iloc[-1].tolist() == ["H9", "12+6"]


def test_build_work_list_lists_stale_vessels_until_closed(project, add_scans):
    add_scans("A01", [0.9], plate="Old", first_day=0)
    add_scans("A01", [0.9], first_day=30)
    now = MONDAY + timedelta(30)
    assert get_actions(project, now) == {"P A01": "passage now", "Old A01": "not imaged lately"}
    close_vessels(project, ["old"], "Ann")
    assert get_actions(project, now) == {"P A01": "passage now"}


def test_get_well_summaries_uses_possible_grades_without_measured_fraction(project, add_scans):
    project.classes.add("fair")
    class_by_model_class = {"ok": "good", "meh": "fair", "poor": "bad"}
    model = project.models.add(
        "M",
        "ab",
        "Ann",
        {
            model_class: project.classes.get_id(class_name)
            for model_class, class_name in class_by_model_class.items()
        },
    )
    batch, review_result = (
        project.results.add_batch("Graded", model.id, "Ann"),
        GradingResult("", "review", "ok"),
    )
    first_result_by_well = {
        "A01": GradingResult("", "graded", "poor"),
        "A02": replace(review_result, prediction_set=("ok", "meh")),
        "A03": replace(review_result, prediction_set=("ok", "poor")),
        "A04": review_result,
        "A05": GradingResult("", "graded", "poor"),
    }
    for well, first_result in first_result_by_well.items():
        image_ids = add_scans(well, [0.3], 0.05 if well == "A05" else None, site_count=4, first_day=2)
        results = [first_result, *[GradingResult("", "graded", "ok")] * 3]
        sample_ids = [project.samples.list_for_image(image_id)[0].id for image_id in image_ids]
        project.results.add(
            batch.id,
            [
                replace(result, image_id=image_id, sample_id=sample_id)
                for result, image_id, sample_id in zip(results, image_ids, sample_ids, strict=True)
            ],
        )
    rows = get_well_summaries(project)
    assert rows.verdict.tolist() == ["over limit", "within limit", "undecided", "undecided", "within limit"]
    assert rows.finding[[0, 4]].tolist() == ["1 of 4 fields graded bad", "5% differentiated"]
    assert [get_actions(project)[f"P A0{column}"] for column in (1, 3)] == ["clean up", "look at it"]
    project.labels.add({project.samples.list_for_image(9)[0].id: "bad"}, "Bo")
    rename_class(project, "bad", "scrape", "Ada")
    assert get_well_summaries(project).verdict[2] == "over limit"
    assert summarize_cultures_by(get_latest_culture_summaries(project), "line").share_scrape.tolist() == [
        pytest.approx(3 / 20)
    ]


def test_get_well_summaries_weights_differentiated_fraction_by_cell_area(project, add_scans):
    first_image_id, second_image_id = add_scans("A01", [0.6], 0.0, site_count=2)
    store_measurements(project, [second_image_id], 0.2, 0.4)
    assert get_well_summaries(project)[["confluence", "differentiated"]].iloc[0].tolist() == pytest.approx(
        [0.4, 0.1]
    )


def test_build_well_rows_omits_confluence_and_passage_for_non_culture_project(project, add_scans):
    add_scans("A01", [0.9])
    project.update_settings(template="crystallisation")
    (row,) = build_well_rows(project, get_well_summaries(project))
    assert not {"confluence", "passage"} & set(row) and not get_actions(project)
    assert CultureRepository(project.database).list_vessels()


@pytest.mark.parametrize("confluences", [[], [0.18, 0.52]])
def test_wells_and_today_commands_output_tables(project, add_scans, tmp_path, confluences):
    if confluences:
        add_scans("A01", confluences)
    for _ in range(2):
        CliRunner().invoke(
            app, ["wells", "--project", "Lab", "--out", str(tmp_path / "w.csv")], catch_exceptions=False
        )
    table = pd.read_csv(tmp_path / "w.csv")
    assert list(table)[:7] == ["plate", "well", "time", "line", "passage", "operator", "confluence"]
    assert table.confluence.tolist() == confluences
    work_rows = json.loads(CliRunner().invoke(app, ["today", "--json"], catch_exceptions=False).stdout)[
        "wells"
    ]
    assert [row["confluence_in_24h"] for row in work_rows] == [pytest.approx(0.82, abs=0.03)] * bool(
        confluences
    )
