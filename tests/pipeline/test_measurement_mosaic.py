"""Colonies that span fields, on a synthetic scene whose disks are known. No encoder is needed."""

import csv
import io
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from cellqc import api
from cellqc.io.region import extract_object_masks
from cellqc.pipeline import measurement_mosaic
from cellqc.registration.mosaic import MosaicLayout
from cellqc.registry import TEXTURE_SEGMENTER
from cellqc.services.cultures.clone_sheets import render_colony_close_ups, render_pick_map
from cellqc.services.cultures.clones import CloneCandidates, shortlist_colony
from cellqc.services.inputs.importing import import_images
from cellqc.services.measurement.project import export_objects_csv, measure_images, set_colony_segmenter
from cellqc.services.projects.images import get_image_names
from cellqc.services.projects.templates import create_project_from_template, get_template

# The (x, y, radius) of a disk in all four fields, one in an overlap, and one that the scene's edge cuts.
DISKS = [(330, 250, 150), (330, 500, 40), (680, 80, 70)]
OFFSETS = {"ash": (0, 0), "oak": (260, 0), "elm": (0, 220), "fig": (260, 220)}


def generate_scene(seed):
    rng, mask = np.random.default_rng(seed), np.zeros((560, 680), np.uint8)
    for x, y, radius in DISKS:
        cv2.circle(mask, (x, y), radius, 1, -1)
    texture = cv2.GaussianBlur(rng.normal(size=mask.shape), (0, 0), 1.5)
    return np.clip(128 + (2 + 25 * mask) * texture / texture.std(), 0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory, scene = tmp_path_factory.mktemp("fields"), generate_scene(0)
    for name, (x, y) in OFFSETS.items():
        cv2.imwrite(str(directory / f"{name}.png"), scene[y : y + 340, x : x + 420])
    cv2.imwrite(str(directory / "yew.png"), generate_scene(1))
    return directory


def measure_mosaic_rows(directory):
    return [row for row in api.measure(directory, TEXTURE_SEGMENTER) if row["specimen"]]


@pytest.mark.parametrize("max_pixel_count", [10**6, 10**5])
def test_measure_gives_a_row_for_each_disk(image_directory, monkeypatch, max_pixel_count):
    monkeypatch.setattr(measurement_mosaic, "MAX_PIXEL_COUNT", max_pixel_count)
    rows = sorted(measure_mosaic_rows(image_directory), key=lambda row: row["object"])
    assert [(row["object"], row["cut_by_frame"]) for row in rows] == [(1, True), (2, False), (3, False)]
    for row, (x, y, radius) in zip(rows[1:], DISKS, strict=False):
        assert np.add((row["x"], row["y"]), OFFSETS[row["file"][:-4]]) == pytest.approx((x, y), abs=3)
        assert row["equivalent_diameter"] == pytest.approx(2 * radius, abs=10)


def test_measure_fields_counts_once_and_numbers_masks_by_mosaic(image_directory, tmp_path):
    results = api.measure_fields(image_directory, TEXTURE_SEGMENTER, masks=tmp_path / "masks")
    separate_results = api.measure_fields(image_directory, TEXTURE_SEGMENTER, stitch=False)
    counts = [sum(result.field_row()["count"] for result in run[:4]) for run in (results, separate_results)]
    assert counts == [3, 7]
    assert results[4].object_rows() == separate_results[4].object_rows()
    assert results[4].field_row() == separate_results[4].field_row()
    for name, (x, y) in OFFSETS.items():
        assert np.asarray(Image.open(tmp_path / "masks" / f"{name}.png"))[250 - y, 330 - x] == 2


def test_measure_ignores_names_and_repeat_photographs(image_directory, tmp_path):
    (directory := tmp_path / "renamed").mkdir()
    for name, original in zip("abcde", ["fig", "elm", "ash", "oak", "ash"], strict=True):
        shutil.copy(image_directory / f"{original}.png", directory / f"{name}.png")
    expected, actual = (
        {row["object"]: row | {"file": ""} for row in measure_mosaic_rows(path)}
        for path in (image_directory, directory)
    )
    assert actual == expected


@pytest.mark.parametrize("step", [50, 60])
def test_link_pieces_recovers_the_objects_of_overlapping_or_abutting_tiles(step):
    labels, rng = np.zeros((180, 180), np.int32), np.random.default_rng(step)
    for label, (row, column) in enumerate(np.ndindex(4, 4), 1):
        cv2.circle(labels, (25 + 40 * column, 20 + 40 * row), int(rng.integers(9, 18)), label, -1)
    offsets = tuple((step * column, step * row) for row, column in np.ndindex(3, 3))
    tiles = [labels[y : y + 60, x : x + 60] for x, y in offsets]
    masks = dict(enumerate(map(extract_object_masks, tiles)))
    groups = measurement_mosaic.link_pieces(MosaicLayout(tuple(masks), offsets, ((60, 60),) * 9), masks)
    true_labels = [
        {tiles[member][masks[member][index].box][masks[member][index].mask][0] for member, index in pieces}
        for pieces in groups
    ]
    assert sorted(map(tuple, true_labels)) == [(label,) for label in range(1, 17)]


def test_project_table_and_clones_have_each_colony_once_as_fields_arrive(image_directory):
    project = create_project_from_template(get_template("colonies"), "Ada")
    set_colony_segmenter(project, TEXTURE_SEGMENTER, "Ada")

    def add_fields(*names):
        paths = [image_directory / f"{name}.png" for name in names]
        import_images(project, paths=paths, author="Ada", with_labels=False)
        measure_images(project)
        candidates = CloneCandidates(project, [min(get_image_names(project))])
        return candidates, candidates.build_table()

    candidates, table = add_fields("elm")
    colony = max(table.itertuples(), key=lambda row: row.width)
    assert colony.left_out == "cut"
    shortlist_colony(project, colony.image, candidates.get_masks(colony.image)[colony.place], True, "Ada")

    candidates, table = add_fields("fig", "oak", "ash")
    rows = csv.DictReader(io.StringIO(export_objects_csv(project).decode("utf-8-sig")))
    assert {(row["file"], float(row["area"]), row["specimen"]) for row in rows} == {
        (row["file"], row["area"], row["specimen"]) for row in measure_mosaic_rows(image_directory)
    }
    assert sum(candidates.measurement_service.count_mosaic_colonies(get_image_names(project)).values()) == 3
    (colony,) = table[table.listed_by == "Ada"].itertuples()
    assert (len(table), colony.left_out, colony.width) == (3, "", pytest.approx(300, abs=10))
    assert len(render_colony_close_ups(candidates, colony)) == 1
    assert "Mosaic of 4 fields" in render_pick_map(candidates, table, "Plate", "Ada")
