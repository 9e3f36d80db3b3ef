import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellqc.cultures.criteria import CultureCriteria, decide_verdict
from cellqc.cultures.wells import find_plate_sizes
from cellqc.reports.plates import WellStyle, render_plate_grid


def decide_verdict_for_grades(grades):
    counts = {"graded": len(grades), "bad": grades.count("bad"), "could_be_bad": grades.count("")}
    return decide_verdict(SimpleNamespace(differentiated=None, **counts), CultureCriteria(), 0.1)


def test_decide_verdict_accepts_well_exactly_at_threshold():
    assert [decide_verdict_for_grades(["good"] * good_count + ["bad"]) for good_count in (9, 8)] == [
        "within limit",
        "over limit",
    ]
    assert decide_verdict_for_grades([]) == "not judged"


@given(st.lists(st.sampled_from(["good"] * 8 + ["bad", ""]), min_size=1), st.randoms())
def test_decide_verdict_is_stable_under_any_review_outcome(grades, random):
    assert decide_verdict_for_grades(grades) in (
        "undecided",
        decide_verdict_for_grades([grade or random.choice(["good", "bad"]) for grade in grades]),
    )


@pytest.mark.parametrize(("well", "size"), [("B03", 6), ("C01", 12), ("A07", 48), ("H12", 96), ("P24", 384)])
def test_find_plate_sizes_starts_with_smallest_plate_containing_wells(well, size):
    assert find_plate_sizes(["A01", well])[0] == size
    html = render_plate_grid({well: WellStyle("50%", "#FFFFFF", "<b>H9", '"><b>')}, size, "Key", {})
    assert len(set(re.findall(r'data-well="(\w+)"', html))) == size
    assert "&lt;b&gt;H9" in html and "<b>H9" not in html and '"><b>"' not in html
