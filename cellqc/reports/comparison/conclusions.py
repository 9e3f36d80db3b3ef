"""The recommendation of a comparison and its statistical support, as sentences."""

from collections.abc import Sequence
from typing import Any, Literal

from cellqc.evaluation.comparison.record import ComparisonSummary, list_results, rank_results
from cellqc.metrics.paired_tests import SIGNIFICANCE_LEVEL, PairedDifference

Outcome = Literal["better", "worse", "cannot tell"]
FROZEN_SCALING_NOTE = (
    "Frozen scaling: the LS-SVM and k-NN figures z-score once on all samples. That uses no labels, and "
    "makes the closed forms exact."
)


def _format_accuracy(fraction: float, interval: Sequence[float]) -> str:
    return f"{fraction:.1%} (95% interval {interval[0]:.0%} to {interval[1]:.0%})"


def format_inline_title(result: dict[str, Any]) -> str:
    return (
        result["title"].replace("The ", "the ", 1)
        if result["name"].startswith("recipe-")
        else result["title"]
    )


def _is_above_baseline(summary: ComparisonSummary, result: dict[str, Any] | None) -> bool:
    return bool(result and result["accuracy"] and result["accuracy_interval"][0] > summary["baseline"])


def is_better_than_baseline(summary: ComparisonSummary) -> bool:
    """Return whether the nested score, or the reference recipe, is significantly above the majority-class
    baseline.
    """
    nested_result = summary["pick_the_winner"] or rank_results(summary)[0]
    return _is_above_baseline(summary, nested_result) or _is_above_baseline(summary, summary["reference"])


def select_recommended_result(summary: ComparisonSummary) -> dict[str, Any]:
    """Return the reference recipe if it beats the baseline and ties with the best result, or else the best
    result.
    """
    reference = summary["reference"]
    return (
        reference
        if _is_above_baseline(summary, reference) and reference["could_be_best"]
        else rank_results(summary)[0]
    )


def describe_conclusions(summary: ComparisonSummary) -> list[str]:
    """Return the recommendation, followed by its caveats."""
    best, *other_results = rank_results(summary)
    baseline_text = f"always answering “{summary['commonest']}” ({summary['baseline']:.1%})"
    if "best" not in summary:
        return [
            f"The highest accuracy is {best['accuracy']:.1%}, by {best['title']}, against {baseline_text}."
        ]
    sentences = _describe_recommendation(summary, best, baseline_text)
    tied_count = sum(result["could_be_best"] for result in other_results)
    if 0 < tied_count < len(other_results):
        sentences.append(f"{tied_count} of the other {len(other_results)} cannot be told from the best.")
    elif other_results:
        sentences.append(
            "These images cannot tell them apart." if tied_count else "The best is clearly ahead of the rest."
        )
    if nested_result := summary["pick_the_winner"]:
        sentences.append(
            f"The best of {len(other_results) + 1} scores flatters itself. Picking the winner without the images that then "
            f"test it gives {_format_accuracy(nested_result['accuracy'], nested_result['accuracy_interval'])}, against {baseline_text}."
        )
    return sentences


def _describe_recommendation(
    summary: ComparisonSummary, best: dict[str, Any], baseline_text: str
) -> list[str]:
    recommended_result, reference = select_recommended_result(summary), summary["reference"]
    score_text = _format_accuracy(recommended_result["accuracy"], recommended_result["accuracy_interval"])
    if not is_better_than_baseline(summary):
        return [
            f"Rely on none of these yet: these images cannot show that any is better than {baseline_text}.",
            f"The highest score is {score_text}, by {format_inline_title(recommended_result)}.",
        ]
    if recommended_result is not best:
        reason = f"and the lead of {best['title']} ({best['accuracy']:.1%}) could be chance"
    elif recommended_result is reference:
        reason = "and none scores higher"
    elif reference and reference.get("could_be_best") is False:
        reason = f"and {format_inline_title(reference)} ({reference['accuracy']:.1%}) is clearly beaten"
    else:
        reason = f"clearly more than {baseline_text}"
    return [f"Use {format_inline_title(recommended_result)}: it is right on {score_text}, {reason}."]


def describe_protocol(summary: ComparisonSummary) -> list[str]:
    """Return sentences on the comparison's data and protocol."""
    counts = ", ".join(f"{name}: {count:,}" for name, count in summary["counts"].items())
    has_frozen_scaling = any(result.get("frozen_scaling") for result in summary["results"])
    return [
        *["Synthetic images: these figures say nothing about real cells."] * summary["synthetic"],
        f"{summary['samples']:,} samples ({counts}). {summary['grouping']}",
        f"{summary['protocol']} Seed {summary['seed']}, data {summary['digest']}.",
        *[FROZEN_SCALING_NOTE] * has_frozen_scaling,
        *summary["notes"],
    ]


def describe_failures(summary: ComparisonSummary) -> list[str]:
    """Return each distinct failure reason with the methods that it affected."""
    titles_by_failure: dict[str, list[str]] = {}
    for result in list_results(summary):
        if result.get("failure"):
            titles_by_failure.setdefault(result["failure"], []).append(result["title"])
    return [f"{'; '.join(titles)}: {reason}" for reason, titles in titles_by_failure.items()]


def recommend_model(
    summary: ComparisonSummary, current: dict[str, Any] | None
) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the saved model to use, if any beats the baseline, and the reasons. `current` is kept unless
    it is significantly worse.
    """
    best, *other_results = rank_results(summary)
    test_set_text = (
        f"{summary['samples']:,} labelled images that {'they' if other_results else 'it'} had not learnt from"
    )
    if not is_better_than_baseline(summary):
        return None, [
            "Rely on none of these models yet." if other_results else f"Do not rely on {best['title']} yet.",
            f"The tests, on {test_set_text}, cannot show that this is better than always answering "
            f"“{summary['commonest']}”. More labels would help.",
        ]
    if current is None or not current["could_be_best"]:
        reason = (
            f"It is clearly better than {current['title']}, which is active now."
            if current
            else "It scores highest."
        )
        return best, [f"Use {best['title']}.", reason, f"The figures come from {test_set_text}."]
    reason = "It is clearly better than guessing."
    if other_results:
        has_tied_result = any(
            result["could_be_best"] for result in (best, *other_results) if result is not current
        )
        reason = "No other is clearly better." if has_tied_result else "It is clearly the best."
    return current, [f"Keep {current['title']}.", reason, f"The figures come from {test_set_text}."]


def describe_review_fraction(fraction: float | None) -> str:
    if fraction is None:
        return ""
    if fraction > 0.995:
        return "Expect it to send every image to a person for review."
    return f"Expect it to send about {fraction:.0%} of images to a person for review."


def compare_with_previous_model(
    new_name: str, previous_name: str, summary: ComparisonSummary, paired_test: PairedDifference
) -> tuple[Outcome, str, str]:
    """Return the outcome of `new_name` against `previous_name`, a headline and the supporting scores."""
    accuracy_by_name = {result["name"]: result["accuracy"] for result in summary["results"]}
    scores_text = (
        f"On {summary['samples']:,} images that each was tested on without having learnt from them, {new_name} is "
        f"right on {accuracy_by_name[new_name]:.0%} and {previous_name} on {accuracy_by_name[previous_name]:.0%}."
    )
    if paired_test.p_value > SIGNIFICANCE_LEVEL:
        reason = " A gap this small could be chance." if abs(paired_test.difference) > 1e-9 else ""
        return (
            "cannot tell",
            f"Cannot tell whether {new_name} is better than {previous_name}.",
            scores_text + reason,
        )
    outcome: Outcome = "better" if paired_test.difference > 0 else "worse"
    return (
        outcome,
        f"{new_name} is {outcome} than {previous_name}.",
        f"{scores_text} That is more than chance would give.",
    )


def describe_paired_difference(first_title: str, second_title: str, paired_test: PairedDifference) -> str:
    if abs(paired_test.difference) < 1e-9:
        return f"{first_title} and {second_title} are right equally often."
    low, high = (100 * bound for bound in paired_test.interval)
    p_value_text = "p < 0.001" if paired_test.p_value < 0.001 else f"p = {paired_test.p_value:.3f}"
    interpretation = (
        "That is more than chance would give."
        if paired_test.p_value <= SIGNIFICANCE_LEVEL
        else "That could be chance."
    )
    return (
        f"{first_title} is {100 * abs(paired_test.difference):.1f} points {'above' if paired_test.difference > 0 else 'below'} "
        f"{second_title} (95% interval {low:+.1f} to {high:+.1f}; {p_value_text}). {interpretation}"
    )
