import shutil

import numpy as np
import pytest
from bs4 import BeautifulSoup

from cellqc.services.cultures import clone_sheets
from cellqc.services.cultures.clones import (
    CloneCandidates,
    label_colony,
    open_colony_labeling_session,
    shortlist_colony,
)
from cellqc.services.grading.classify import classify_batch, create_batch
from tests.clone_project import (
    LARGE_COLONY,
    MERGING_COLONIES,
    SMALL_COLONY,
    TRUNCATED_COLONY,
    add_daily_scan,
    create_clone_project,
)


@pytest.fixture
def project_and_image_ids(workspace_path, tmp_path, encoder):
    return create_clone_project(tmp_path, days=(2, 3))


def find_nearest_colony(project, image_id, position):
    """Return the table row and the mask of the colony nearest to `position`."""
    candidates = CloneCandidates(project, [image_id])
    table = candidates.build_table()
    row = table.loc[np.hypot(table.y - position[0], table.x - position[1]).idxmin()]
    return row, candidates.get_masks(image_id)[row.place]


def test_shortlist_colony_carries_over_to_later_scans(project_and_image_ids, tmp_path):
    project, (first_image_id, second_image_id) = project_and_image_ids
    for position in SMALL_COLONY, SMALL_COLONY, MERGING_COLONIES[0], LARGE_COLONY:
        shortlist_colony(
            project,
            first_image_id,
            find_nearest_colony(project, first_image_id, position)[1],
            True,
            "<b>Ann</b>",
        )
    shortlist_colony(
        project, second_image_id, find_nearest_colony(project, second_image_id, LARGE_COLONY)[1], False, "Bo"
    )
    last_image_id = add_daily_scan(project, tmp_path, 4)
    large, small, merged, truncated = (
        find_nearest_colony(project, last_image_id, position)[0]
        for position in (LARGE_COLONY, SMALL_COLONY, MERGING_COLONIES[0], TRUNCATED_COLONY)
    )
    assert (large.number, large.listed_by, small.listed_by) == (1, "", "<b>Ann</b>")
    assert large.growth == pytest.approx(1.96, rel=0.15)
    assert large.doubling_hours == pytest.approx(25, rel=0.25)
    assert (merged.left_out, truncated.left_out) == ("merged", "cut")

    candidates = CloneCandidates(project, [last_image_id])
    page = BeautifulSoup(
        clone_sheets.render_pick_map(candidates, candidates.build_table(), "<i>B2</i>", "Bo"), "html.parser"
    )
    assert [int(row.th.text) for row in page.select("tr")[1:]] == [small.number, merged.number]
    assert not page.select("b, i")
    assert len(clone_sheets.render_colony_close_ups(candidates, merged)) == 3
    rows = list(clone_sheets.iter_colony_rows(candidates, candidates.build_table()))
    assert (rows[0]["well"], rows[0]["differentiated"], rows[-1]["score"]) == ("B02", None, None)


def test_label_colony_changes_rank_and_double_click_is_one_undo_step(project_and_image_ids):
    project, (_, image_id) = project_and_image_ids
    top_colony, object_mask = find_nearest_colony(project, image_id, LARGE_COLONY)
    for _ in range(2):
        label_colony(project, image_id, object_mask, "bad", "Ann")
    project.classes.rename("good", "fine")
    assert find_nearest_colony(project, image_id, LARGE_COLONY)[0].number > top_colony.number
    open_colony_labeling_session(project, "Ann").undo_step()
    assert find_nearest_colony(project, image_id, LARGE_COLONY)[0].score == top_colony.score
    label_colony(project, image_id, object_mask, None, "Bo")
    assert find_nearest_colony(project, image_id, LARGE_COLONY)[0].left_out == "unusable"


def test_clone_candidates_ranks_unplaced_image_without_history(project_and_image_ids, tmp_path):
    project, _ = project_and_image_ids
    (tmp_path / "loose").mkdir()
    shutil.copy(tmp_path / "day3/Plate1_B02_s1.png", tmp_path / "loose/photo.png")
    (tmp_path / "loose/broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    batch = create_batch(project, "loose", "Ann")
    classify_batch(project, batch=batch.id, paths=[tmp_path / "loose"])
    table = CloneCandidates(project, project.results.list_image_ids(batch.id)).build_table()
    assert (table.left_out == "").any() and table.growth.isna().all()
    assert CloneCandidates(project, []).build_table().empty
