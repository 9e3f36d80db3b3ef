"""Rank methods from the saved comparisons of several data sets."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from cellqc.core.errors import InvalidParameterError, InvalidTableError
from cellqc.evaluation.ranking import Ranking, rank_methods

SCORE_NAMES = ("auc", "accuracy", "balanced_accuracy")


def rank(results: Sequence[Path | str], score: str = "auc", against: str | None = None) -> Ranking:
    """Rank methods across data sets, by Wilcoxon tests with Holm's correction.

    Args:
        results: For each data set, a file of what `cellqc compare --json` printed.
        score: "auc", "accuracy" or "balanced_accuracy".
        against: The one method to test against each of the others. Without it, every pair is tested.
    """
    if score not in SCORE_NAMES:
        raise InvalidParameterError(
            f"There is no score called {score!r}. Choose from: {', '.join(SCORE_NAMES)}."
        )
    paths = [Path(result) for result in results]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InvalidParameterError("A file is given twice. Each data set may count only once.")
    return rank_methods([_read_scores(path, score) for path in paths], against)


def _read_scores(path: Path, score_name: str) -> dict[str, float]:
    try:
        rows = json.loads(path.read_bytes())["results"]
        score_by_method = {
            str(row["name"]): float(row[score_name]) for row in rows if row.get(score_name) is not None
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InvalidTableError(f"{path.name} is not what `cellqc compare --json` prints.") from error
    if not score_by_method or not all(map(math.isfinite, score_by_method.values())):
        raise InvalidTableError(
            f"{path.name} has no usable {score_name}. Choose another score: {', '.join(SCORE_NAMES)}."
        )
    return score_by_method
