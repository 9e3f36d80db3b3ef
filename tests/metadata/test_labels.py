import shutil
from pathlib import Path

import pytest

from cellqc.core.errors import InvalidParameterError
from cellqc.io.discovery import discover_images
from cellqc.io.source import ImageSource
from cellqc.metadata.labels import AmbiguousLabelsError, find_labels, list_classes

# Each case is "name=label" for every image.
CASES = {
    "class folders": "good/1.png=good bad/1.png=bad loose.png=",
    "a wrapping folder": "set/good/1.png=good set/bad/1.png=bad",
    "train and test": "train/good/1.png=good test/Good/2.png=good train/bad/1.png=bad test/good/3.png=good",
    "colonies in classes": "x/c1/1.png=x x/c2/1.png=x y/c3/1.png=y",
    "classes in plates": "plate1/x/1.png=x plate1/y/1.png=y plate2/x/1.png=x",
    "classes in days": "day1/round/1.png=round day1/flat/1.png=flat day2/round/1.png=round",
    "classes in lines": "H9/round/1.png=round H9/flat/1.png=flat WTC/round/1.png=round WTC/flat/2.png=flat",
    "days as classes": "day1/1.png=day1 day2/1.png=day2",
    "one zip per class": "good.zip/good/1.png=good bad.zip/1.png=bad",
    "one class": "good/1.png=good good/2.png=good",
    "one batch": "monday/1.png= monday/2.png=",
    "unlabelled": "good/1.png=good bad/1.png=bad unlabelled/1.png=",
    "endings": "H9p36/100Ax40_bad.png=bad H9p36/3x40b_good.png=good H9p36/4x40_GOOD.PNG=good H9p36/5.png=",
    "semi-good": "1_good.png=good 2_semi-good.png=semi-good 3_bad(2).png=bad",
    "the lab's own endings": "1_flat.png=flat 2_flat.png=flat 3_dome.png=dome",
    "endings in batches": "monday/1_good.png=good tuesday/1_bad.png=bad",
    "planes": "good/a.czi=good bad/a.czi=bad",
    "classes in passages": "p30/round/1.png=round p31/flat/1.png=flat",
    "classes by person": "Ann/round/1.png=round Ann/flat/1.png=flat Bob/round/1.png=round Bob/flat/2.png=flat",
    "people in grades": "keep/Ann/1.png=keep keep/Bob/1.png=keep discard/Ann/1.png=discard",
    "classes in magnifications": "10x/A/1.png=A 10x/B/1.png=B 20x/A/1.png=A 20x/B/1.png=B",
    "classes in a series": "set1/round/1.png=round set1/flat/1.png=flat set2/dome/1.png=dome",
    "days in classes": "round/day1/1.png=round round/day2/1.png=round flat/day1/1.png=flat",
    "days in one class": "good/day1/1.png=good good/day2/1.png=good",
    "uneven folders": "good/1.png=good bad/1.png=bad March/good/2.png=good March/bad/2.png=bad",
    "two spellings": "semi-good/1.png=semigood semigood/2.png=semigood semigood/3.png=semigood bad/1.png=bad",
    "signs are not spelling": "A/1.png=A A-/1.png=A- 1-2/1.png=1-2 12/1.png=12",
    "longer endings": "1_differentiated.png=differentiated 2_partially_differentiated.png=partially_differentiated "
    "3_good.png=good 4_borderline-good.png=borderline-good",
    "a word before every ending": "1_Ann_good.png=good 2_Bob_bad.png=bad 3_Ann_almost_good.png=almost_good",
    "a word before two endings": "1_good.png=good 2_new_good.png=good 3_new_bad.png=bad 4_left_bad.png=bad",
    "degrees of one word": "1_loosely_packed.png=loosely_packed 2_densely_packed.png=densely_packed "
    "3_loosely_packed.png=loosely_packed",
    "numbered grades": "a1_grade_1.png=grade_1 a2_grade_2.png=grade_2 a3_grade_1.png=grade_1",
    "counters": "IMG_0001.jpg= IMG_0002.jpg=",
    "views": "1_a.png= 1_b.png= 2_a.png= 2_b.png=",
    "sides": "1_left.png= 1_right.png= 2_left.png= 2_right.png=",
    "one word": "1_original.jpg= 2_original.jpg=",
    "one directory per image": " ".join(f"AICS-{line}/morphology.jpg=" for line in range(10)),
}


@pytest.mark.parametrize("case", CASES)
def test_find_labels_reads_directories_and_name_suffixes(case):
    names, labels = zip(*(item.split("=") for item in CASES[case].split()), strict=True)
    discovered = find_labels([ImageSource(name, Path("/nowhere") / name) for name in names])
    assert discovered.labels == [label or None for label in labels]
    assert (discovered.origin == "none") == (not any(labels))


def make_sources(*names):
    return [ImageSource(name, Path("/nowhere") / name) for name in names]


@pytest.mark.parametrize(
    ("outer", "inner"), [("Ann Bob", "A B"), ("good bad", "keep discard"), ("p30 p31", "10x 20x")]
)
def test_find_labels_requires_class_names_for_ambiguous_directories(outer, inner):
    sources = make_sources(
        *(f"{outer_name}/{inner_name}/1.png" for outer_name in outer.split() for inner_name in inner.split())
    )
    discovered = find_labels(sources)
    assert not any(discovered.labels) and len(discovered.alternatives) == 2
    with pytest.raises(AmbiguousLabelsError):
        discovered.require_unambiguous()
    for alternative in discovered.alternatives:
        assert find_labels(sources, ",".join(list_classes(alternative))).labels == alternative
    with pytest.raises(InvalidParameterError):
        find_labels(sources, "round,flat")


def test_find_labels_accepts_single_directory_only_as_project_class():
    sources = make_sources("semi-round/1.png", "semi-round/2.png")
    assert find_labels(sources, project_classes=["Semiround", "flat"]).labels == ["Semiround"] * 2
    discovered = find_labels(sources, project_classes=["flat"])
    assert discovered.labels == [None] * 2 and discovered.alternatives == [["semi-round"] * 2]
    assert not find_labels(make_sources("2024-03-10/1.png")).alternatives


@pytest.mark.parametrize("zipped", [False, True])
def test_find_labels_reports_empty_class_directories(tmp_path, tmp_path_factory, zipped):
    for directory in (" good", "bad", "semigood", "poor"):
        (tmp_path / directory).mkdir()
    for name in (" good/1.png", "bad/1.png"):
        (tmp_path / name).write_bytes(b"\x89PNG\r\n\x1a\n")
    (tmp_path / "poor" / "notes.txt").write_text("none yet")
    input_path = (
        shutil.make_archive(tmp_path_factory.mktemp("zip") / "set", "zip", tmp_path) if zipped else tmp_path
    )
    discovered = find_labels(discover_images([input_path]))
    assert sorted(filter(None, discovered.labels)) == ["bad", "good"]
    assert discovered.notes[0].endswith("poor, semigood.")
