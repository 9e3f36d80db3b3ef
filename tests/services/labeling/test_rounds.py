import re
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from cellqc.evaluation.trend import PLATEAU_MESSAGE
from cellqc.services.labeling.round_history import LabelingRound
from cellqc.services.labeling.rounds import describe_round

ADVICE = "Some advice."
ROUND = LabelingRound(
    5, "Ada", {"kind": "default"}, 100, 20, 15, 17, 600, "", [], ADVICE, 0, estimated_coverage=0.4
)


def get_forecast_percentages(labeling_round, unlabeled_count=500):
    return [
        int(digits)
        for digits in re.findall(r"(\d+)%", " ".join(describe_round(labeling_round, unlabeled_count)))
    ]


@given(st.floats(0, 1), st.integers(4, 2000))
def test_describe_round_forecast_increases_and_stays_below_100_percent(coverage, label_count):
    percentages = get_forecast_percentages(
        replace(ROUND, estimated_coverage=coverage, label_count=label_count)
    )
    assert percentages == sorted(set(percentages)) and all(0 < percentage < 100 for percentage in percentages)


def test_describe_round_forecasts_no_gain_for_exhausted_pool_or_plateau():
    assert get_forecast_percentages(ROUND) == [40, 45]
    assert (
        get_forecast_percentages(ROUND, unlabeled_count=4)
        == get_forecast_percentages(replace(ROUND, advice=PLATEAU_MESSAGE))
        == [40]
    )


def test_describe_round_includes_advice_only_when_applicable():
    assert ADVICE in describe_round(ROUND, 500)
    assert ADVICE not in describe_round(ROUND, 4) + describe_round(
        replace(ROUND, method={"kind": "yatsi"}), 500
    )
