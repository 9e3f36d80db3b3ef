import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from typer.testing import CliRunner

from cellqc.cli import app
from cellqc.core.errors import InvalidParameterError, InvalidTableError
from cellqc.evaluation.ranking import rank_methods
from cellqc.metrics.wilcoxon import apply_holm_correction, compute_signed_rank_p_value
from cellqc.services.comparison.rank import rank


@given(
    st.lists(st.integers(-4, 4), min_size=2, max_size=6).filter(
        lambda differences: np.count_nonzero(differences) > 1
    )
)
def test_compute_signed_rank_p_value_matches_scipy_with_ties_and_zeros(differences):
    assert compute_signed_rank_p_value(np.array(differences) / 10) == pytest.approx(
        stats.wilcoxon(differences).pvalue
    )


def test_compute_signed_rank_p_value_matches_exact_test_and_is_one_for_zeros():
    differences = np.random.default_rng(0).normal(0.4, 1, 25)
    assert compute_signed_rank_p_value(differences) == pytest.approx(
        stats.wilcoxon(differences, method="exact").pvalue
    )
    assert compute_signed_rank_p_value(np.zeros(5)) == 1


def test_apply_holm_correction_matches_worked_example():
    assert apply_holm_correction(np.array([0.01, 0.04, 0.03, 0.005, 0.9])) == pytest.approx(
        [0.04, 0.09, 0.09, 0.025, 0.9]
    )


@pytest.fixture
def result_paths(tmp_path):
    paths = [tmp_path / f"set{index}.json" for index in range(7)]
    for index, path in enumerate(paths):
        scores = {
            "weak": 0.7,
            "strong": 0.8 + index / 100,
            "erratic": 0.6 + index % 2 * 0.35,
            "failed": index or None,
        }
        path.write_text(json.dumps({"results": [{"name": name, "auc": auc} for name, auc in scores.items()]}))
    return paths


def test_rank_command_reports_significant_differences(result_paths):
    text = CliRunner().invoke(app, ["rank", *map(str, result_paths)]).output
    assert "strong against weak: won 7, lost 0, Holm's p = 0.0469" in text
    assert "1 of 3 tested" in text
    assert "some data set: failed" in text
    ranking = json.loads(
        CliRunner().invoke(app, ["rank", *map(str, result_paths), "--against", "weak", "--json"]).stdout
    )
    assert ranking["methods"][0]["name"] == "strong"
    assert [test["p_holm"] for test in ranking["tests"]][0] == 2 * 2 / 2**7


def test_rank_notes_insufficient_dataset_count(result_paths):
    assert "That takes 7 data sets" in rank(result_paths[:6]).notes[-1]


@pytest.mark.parametrize(
    "text", ["", "name,auc", "[]", '{"results": [3]}', '{"results": [{"name": "a", "auc": NaN}]}']
)
def test_rank_rejects_invalid_file_by_name(result_paths, text):
    result_paths[0].write_text(text)
    with pytest.raises(InvalidTableError, match="set0.json"):
        rank(result_paths)


def test_rank_reads_utf16_file(result_paths):
    expected = rank(result_paths)
    result_paths[0].write_text(result_paths[0].read_text(), "utf-16")
    assert rank(result_paths) == expected


def test_rank_rejects_invalid_arguments(result_paths):
    for invalid_call in (
        lambda: rank(result_paths[:1]),
        lambda: rank(result_paths * 2),
        lambda: rank(result_paths, against="nobody"),
        lambda: rank_methods([{"a": 1, "b": 1}, {"a": 1, "c": 1}]),
    ):
        with pytest.raises(InvalidParameterError):
            invalid_call()
