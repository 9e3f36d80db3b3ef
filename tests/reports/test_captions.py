from hypothesis import given
from hypothesis import strategies as st

from cellqc.reports.captions import shorten_file_names


def test_shorten_file_names_keeps_differing_part():
    names = [f"allen/AICS-{line_id}/Main_cell_line_morphology.jpg" for line_id in ("14-6", "17-65")]
    assert shorten_file_names(names) == ["AICS-14-6", "AICS-17-65"]
    irregular_name = "allen/AICS-40-13/Main_cell_line_morphology_cl13.jpg"
    assert shorten_file_names([*names, irregular_name]) == ["AICS-14-6", "AICS-17-65", "AICS-40-13"]
    assert shorten_file_names(["a_1.png", "a_2.png"]) == ["a_1.png", "a_2.png"]


@given(st.text("ab_/", min_size=30, max_size=60), st.sets(st.integers(0, 999), min_size=1), st.text("ab_."))
def test_shorten_file_names_keeps_captions_distinct(prefix, indices, suffix):
    captions = shorten_file_names([f"{prefix}_{index}_{suffix}" for index in indices])
    assert len(set(captions)) == len(indices) and all(0 < len(caption) <= 30 for caption in captions)
