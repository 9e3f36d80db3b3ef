"""Recommend today's action for a culture, with a reason."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from cellqc.cultures.criteria import CultureCriteria, format_percent, is_known
from cellqc.cultures.growth import MIN_CONFLUENCE, estimate_hours_to_confluence

Action = Literal["discard", "passage", "clean up", "look", "passage soon", "slow", "not imaged", "none"]
# Most urgent first.
ACTION_LABELS: dict[Action, str] = {
    "discard": "discard",
    "passage": "passage now",
    "clean up": "clean up",
    "look": "look at it",
    "passage soon": "passage soon",
    "slow": "slow growth",
    "not imaged": "not imaged lately",
    "none": "nothing to do",
}
# A passage is planned at most this far ahead, so that its weekday name is unambiguous.
_PLANNING_HORIZON_HOURS = 6 * 24
# Without a measured differentiated area, discard a culture if most of at least this many grades are bad.
_MIN_GRADED_TO_DISCARD = 3
# Above this confluence, slow growth is attributed to crowding.
_CROWDED_CONFLUENCE = 0.7
# Growth is slow if the doubling time exceeds that of the line's other cultures by this factor.
_SLOW_DOUBLING_RATIO = 1.5
_MIN_ANOMALOUS_FRACTION = 0.002


class Recommendation(NamedTuple):
    action: Action
    reason: str
    # Sorts the rows of one action, in ascending order.
    sort_key: float = 0
    due: datetime | None = None


def format_action(recommendation: Recommendation, now: datetime) -> str:
    return (
        f"passage {format_relative_day(recommendation.due, now)}"
        if recommendation.due
        else ACTION_LABELS[recommendation.action]
    )


def format_relative_day(timestamp: datetime, now: datetime) -> str:
    days = (timestamp.date() - now.date()).days
    if abs(days) > 6:
        return f"on {timestamp.day} {timestamp:%b %Y}"
    if days < -1:
        return f"{-days} days ago"
    return {0: "later today" if timestamp > now else "today", -1: "yesterday"}.get(days, f"on {timestamp:%A}")


def recommend_action(state: Any, criteria: CultureCriteria, now: datetime) -> Recommendation:
    """Return the first recommendation whose action has not been marked done since the last scan.

    `state` is a row with the culture, its latest well summary and verdict, and its growth fit.
    """
    done_actions = state.done.split(",")
    return next(
        recommendation
        for recommendation in _iter_recommendations(state, criteria, now)
        if recommendation.action not in done_actions or recommendation.action == "none"
    )


def _iter_recommendations(state: Any, criteria: CultureCriteria, now: datetime) -> Iterator[Recommendation]:
    if not state.clock:
        seeded_at = datetime.fromisoformat(state.seeded) if state.seeded[:4].isdecimal() else now
        reason = f"It was seeded {format_relative_day(seeded_at, now)}, and has not been imaged yet."
        if now - seeded_at > timedelta(criteria.max_days_between_scans + 1):
            yield Recommendation("not imaged", reason)
        yield Recommendation("none", reason)
    imaged_at = datetime.fromisoformat(state.clock)
    days_since_scan = (now - imaged_at) / timedelta(1)
    is_stale, last_imaged_text = (
        days_since_scan > criteria.max_days_between_scans,
        f"It was last imaged {format_relative_day(imaged_at, now)}.",
    )
    confluence_text = (
        f"Confluence {'was' if is_stale else 'is'} {format_percent(state.confluence)}"
        if is_known(state.confluence)
        else ""
    )
    for recommendation in _iter_last_scan_recommendations(state, criteria, confluence_text):
        yield (
            recommendation._replace(reason=f"{recommendation.reason} {last_imaged_text}")
            if is_stale
            else recommendation
        )
    hours_to_passage = (
        estimate_hours_to_confluence(state, criteria.passage_confluence) if confluence_text else math.inf
    )
    due = (
        imaged_at + timedelta(hours=hours_to_passage) if hours_to_passage <= _PLANNING_HORIZON_HOURS else None
    )
    target_text = f"reach {format_percent(criteria.passage_confluence)}"
    basis_text = ", going by the line's other cultures" if state.borrowed is True else ""
    if is_stale:
        forecast_text = f" It was expected to {target_text} {format_relative_day(due, now)}." if due else ""
        yield Recommendation(
            "not imaged",
            f"{last_imaged_text} {confluence_text + '.' * bool(confluence_text)}{forecast_text}".strip(),
            days_since_scan,
        )
    else:
        if due and due <= now:
            past_confluence_text = (
                f"Confluence was {format_percent(state.confluence)} {format_relative_day(imaged_at, now)}"
            )
            yield Recommendation(
                "passage",
                f"{past_confluence_text}, and should have reached {format_percent(criteria.passage_confluence)} by now{basis_text}.",
            )
        if slow_growth_text := _describe_slow_growth(state, criteria):
            yield Recommendation("slow", f"{confluence_text}, and {slow_growth_text}.", state.fastest_rate)
        if due:
            reason = (
                f"{confluence_text}, and should {target_text} {format_relative_day(due, now)}{basis_text}."
            )
            yield Recommendation("passage soon", reason, due.timestamp(), due)
    yield Recommendation(
        "none", f"{confluence_text}." if confluence_text else "It has not been measured yet."
    )


def _iter_last_scan_recommendations(
    state: Any, criteria: CultureCriteria, confluence_text: str
) -> Iterator[Recommendation]:
    is_over_limit, is_measured = state.verdict == "over limit", is_known(state.differentiated)
    bad_fraction = state.differentiated if is_measured else state.bad / max(state.graded, 1)
    finding = state.finding[:1].upper() + state.finding[1:]
    uncertainty_text = f"The map is unsure of {state.unsure:.0f} of its {state.images:.0f} fields, so check the figures by eye."
    if 2 * state.unsure >= state.images:
        yield Recommendation(
            "look",
            uncertainty_text if state.images > 1 else "The map is unsure of this field, so check it by eye.",
        )
    if is_measured and round(bad_fraction, 9) > criteria.discard_threshold:
        yield Recommendation(
            "discard",
            f"{finding}, and the limit to keep it is {format_percent(criteria.discard_threshold)}.",
            -bad_fraction,
        )
    elif is_over_limit and not is_measured and bad_fraction > 0.5 and state.graded >= _MIN_GRADED_TO_DISCARD:
        yield Recommendation("discard", f"{finding}.", -bad_fraction)
    if confluence_text and round(state.confluence, 9) >= criteria.passage_confluence:
        cleanup_text = (
            f" Clean it up first: {state.finding}." if is_over_limit and "clean up" not in state.done else ""
        )
        yield Recommendation(
            "passage",
            f"{confluence_text}, and the limit is {format_percent(criteria.passage_confluence)}.{cleanup_text}",
            -state.confluence,
        )
    if is_over_limit:
        threshold_text = (
            f", and the limit is {format_percent(criteria.cleanup_threshold)}" if is_measured else ""
        )
        yield Recommendation("clean up", f"{finding}{threshold_text}.", -bad_fraction)
    if is_known(state.fell_from):
        drop_text = (
            f"Confluence fell from {format_percent(state.fell_from)} to {format_percent(state.confluence)}."
        )
        yield Recommendation(
            "look", f"{drop_text} If it was passaged, record that. If not, cells were lost.", -1
        )
    if state.unsure:
        yield Recommendation("look", uncertainty_text)
    if state.verdict == "undecided" and not is_measured:
        yield Recommendation("look", f"{finding}.")
    if state.unusual >= _MIN_ANOMALOUS_FRACTION:
        yield Recommendation(
            "look", f"{state.unusual:.1%} of what was imaged is unlike your healthy cultures.", -state.unusual
        )
    if state.measured and not confluence_text:
        yield Recommendation("look", "Its images could not be measured.")


def _describe_slow_growth(state: Any, criteria: CultureCriteria) -> str:
    """Describe growth that is slow even at the fastest rate consistent with the scans, or return ""."""
    if not (is_known(state.fastest_rate) and MIN_CONFLUENCE <= state.confluence < _CROWDED_CONFLUENCE):
        return ""
    min_doubling_hours = math.log(2) / state.fastest_rate if state.fastest_rate > 0 else math.inf
    is_slower_than_line = min_doubling_hours > _SLOW_DOUBLING_RATIO * state.line_doubling_hours
    if not is_slower_than_line and not (
        min_doubling_hours > criteria.max_doubling_hours
        or state.rate < math.log(2) / (2 * criteria.max_doubling_hours)
    ):
        return ""
    doubling_text = (
        f"it doubles every {state.doubling_hours:.0f} hours"
        if is_known(state.doubling_hours)
        else "it is hardly growing"
    )
    return doubling_text + (
        f", while the rest of its line doubles every {state.line_doubling_hours:.0f} hours"
        if is_slower_than_line
        else ""
    )
