"""Rank colonies for picking, without labels, and give the reason for each rank."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class RankingCriterion(NamedTuple):
    weight: float
    high_description: str
    low_description: str


RANKING_CRITERIA = {
    "size": RankingCriterion(0.25, "large", "small"),
    "roundness": RankingCriterion(0.25, "round", "irregular"),
    "edge": RankingCriterion(0.15, "sharp-edged", "soft-edged"),
    "evenness": RankingCriterion(0.15, "even", "patchy"),
    "isolation": RankingCriterion(0.2, "well apart", "close to a neighbour"),
}
# Why a colony is not ranked. The first that applies is given.
EXCLUSION_REASONS = {
    "unusable": "labelled unusable",
    "merged": "grew from two or more colonies",
    "cut": "cut by the edge of the picture",
    "touching": "touches another colony",
}
# Masks at most this far apart were split at a constriction, and are one mass of cells.
MAX_TOUCHING_GAP_PX = 3
# A criterion is mentioned in the reason if its score deviates from 0.5 by more than this.
MIN_NOTABLE_DEVIATION = 0.17
# The score factor falls linearly to its minimum as the differentiated fraction rises to the full-penalty
# value.
FULL_PENALTY_FRACTION, MIN_SCORE_FACTOR = 0.3, 0.2


def rank_colonies(colonies: pd.DataFrame) -> pd.DataFrame:
    """Sort `colonies` best first, and add the columns "number", "score", "reason" and "left_out".

    The required columns are "width", "circularity", "edge_sharpness", "patchiness", "gap",
    "differentiated", "cut", "merged", "unusable", "grade" (text), "grade_worth" (a score factor from 0 to
    1) and "scale", which makes widths from different images comparable. Widths and gaps are in pixels.
    Excluded colonies come last, with a key of `EXCLUSION_REASONS` in "left_out".
    """
    exclusion_flags = colonies.assign(touching=colonies.gap <= MAX_TOUCHING_GAP_PX)[
        list(EXCLUSION_REASONS)
    ].astype(bool)
    exclusion_codes = exclusion_flags.idxmax(axis=1).where(exclusion_flags.any(axis=1), "")
    criterion_scores = _score_criteria(colonies, exclusion_codes == "")
    penalty = (colonies.differentiated.fillna(0) / FULL_PENALTY_FRACTION).clip(upper=1)
    score = criterion_scores @ pd.Series(
        {name: criterion.weight for name, criterion in RANKING_CRITERIA.items()}
    )
    score *= (1 - (1 - MIN_SCORE_FACTOR) * penalty) * colonies.grade_worth
    reason_arguments = zip(
        criterion_scores.to_numpy(), colonies.differentiated, colonies.grade, exclusion_codes, strict=True
    )
    table = colonies.assign(
        **criterion_scores,
        score=score.where(exclusion_codes == ""),
        left_out=exclusion_codes,
        reason=[_format_reason(*row) for row in reason_arguments],
    )
    table = table.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    return table.assign(number=table.index + 1)


def _score_criteria(colonies: pd.DataFrame, is_ranked: pd.Series) -> pd.DataFrame:
    """Score each criterion from 0 to 1.

    Size, edge and evenness depend on the optics, so they are relative to the median of the ranked
    colonies.
    """

    def score_relative_to_median(values: pd.Series, steepness: float) -> pd.Series:
        log_values = np.log(values.astype(float).clip(lower=1e-3))
        return expit(steepness * (log_values - log_values[is_ranked].median())).fillna(0.5)

    criterion_scores = {
        "size": score_relative_to_median(colonies.width * colonies.scale, 4),
        "roundness": ((colonies.circularity - 0.4) / 0.5).clip(0, 1),
        "edge": score_relative_to_median(colonies.edge_sharpness, 4),
        "evenness": score_relative_to_median(colonies.patchiness, -2),
        # Use at least the median width, since a narrow gap is no easier to pick across next to a small
        # colony.
        "isolation": np.sqrt(
            colonies.gap / colonies.width.clip(lower=colonies.width[is_ranked].median())
        ).clip(upper=1),
    }
    return pd.DataFrame(criterion_scores, dtype=float)


def _format_reason(
    criterion_scores: np.ndarray, differentiated_fraction: float, grade: str, exclusion_code: str
) -> str:
    if exclusion_code:
        return f"Left out: {EXCLUSION_REASONS[exclusion_code]}."
    scored_criteria = list(zip(RANKING_CRITERIA.values(), criterion_scores, strict=True))
    strengths = ", ".join(
        criterion.high_description
        for criterion, score in scored_criteria
        if score > 0.5 + MIN_NOTABLE_DEVIATION
    )
    weaknesses = [
        criterion.low_description
        for criterion, score in scored_criteria
        if score < 0.5 - MIN_NOTABLE_DEVIATION
    ]
    if differentiated_fraction >= 0.02:
        weaknesses.insert(0, f"{differentiated_fraction:.0%} differentiated")
    description = ", but ".join(filter(None, [strengths, ", ".join(weaknesses)])) or "average in every way"
    return f"{description[0].upper()}{description[1:]}. {grade}".strip()
