"""The results of a comparison as tables, with one row per method."""

from typing import Any

from cellqc.evaluation.comparison.record import ComparisonSummary, list_results, rank_results


def _sort_results(summary: ComparisonSummary) -> list[dict[str, Any]]:
    return [
        *rank_results(summary),
        *(result for result in list_results(summary) if result["accuracy"] is None),
    ]


def _get_seconds_per_image(result: dict[str, Any]) -> float | None:
    grading_seconds = result.get("grading_seconds")
    return None if grading_seconds is None else grading_seconds + (result["describing_seconds"] or 0)


def build_export_rows(summary: ComparisonSummary) -> list[dict[str, Any]]:
    """Return the rows to export, in fractions. Each identifies the run, so that tables can be
    concatenated.
    """
    rows = []
    for result in _sort_results(summary):
        row = {key: value for key, value in result.items() if not isinstance(value, dict | list | tuple)}
        if interval := result.get("accuracy_interval"):
            row |= {
                "accuracy_low": interval[0],
                "accuracy_high": interval[1],
                "seconds_per_image": _get_seconds_per_image(result),
            }
        for kind in ("tp", "tpr"):
            row |= {f"{kind}_{name}": value for name, value in result.get(kind, {}).items()}
        rows.append(
            row | {key: summary[key] for key in ("suite", "data", "digest", "seed", "protocol", "synthetic")}
        )
    return rows


def build_display_rows(summary: ComparisonSummary) -> list[dict[str, Any]]:
    """Return the rows to display, in percentages and without empty columns."""

    def to_percent(fraction: float | None) -> float | None:
        return None if fraction is None else round(100 * fraction, 1)

    rows, critical_error = [], summary.get("feared") or ["worst", "best"]
    for result in _sort_results(summary):
        low, high = result.get("accuracy_interval", (None, None))
        auc, seconds = result.get("auc"), _get_seconds_per_image(result)
        row = {
            "Model": result["title"],
            "ACC %": to_percent(result["accuracy"]),
            "95% interval": None if low is None else f"{to_percent(low)} to {to_percent(high)}",
            "Could be best": result.get("could_be_best"),
            "Balanced %": to_percent(result.get("balanced_accuracy")),
            "AUC": None if auc is None else round(auc, 3),
            f"{critical_error[0]} called {critical_error[1]} %": to_percent(result.get("feared_rate")),
            "ms per image": None if seconds is None else float(f"{1000 * seconds:.2g}"),
            "SD of ACC": to_percent(result.get("accuracy_sd")),
        }
        for name in summary["classes"]:
            count = result.get("tp", {}).get(name)
            row |= {
                f"TP {name}": count and round(count, 1),
                f"TPR {name} %": to_percent(result["tpr"].get(name)),
            }
        rows.append(row | {"Failed because": result.get("failure")})
    nonempty_columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
    return [{column: row[column] for column in nonempty_columns} for row in rows]


def build_model_summary_rows(
    summary: ComparisonSummary, active_result: dict[str, Any] | None
) -> list[dict[str, str]]:
    """Return a nontechnical row for each saved model, best first."""
    rows = []
    for result in rank_results(summary):
        low, high = result["accuracy_interval"]
        row = {
            "Model": result["title"] + " (active)" * (result is active_result),
            "Right": f"{result['accuracy']:.0%} (probably {low:.0%} to {high:.0%})",
        }
        if result["feared_rate"] is not None:
            row["“{}” graded as “{}”".format(*summary["feared"])] = f"{result['feared_rate']:.0%}"
        if result.get("review_share") is not None:
            row["Expected to need review"] = f"{result['review_share']:.0%}"
        rows.append(row)
    return rows


def format_text_table(summary: ComparisonSummary) -> list[str]:
    """Return the table as lines for a terminal. An asterisk marks the results that tie with the best."""
    if "best" not in summary:
        return _format_accuracy_grid(summary)
    results = _sort_results(summary)
    width = max(len(result["name"]) for result in results)
    lines = [f"  {'name':<{width}}  accuracy  balanced    AUC  TPR of {', '.join(summary['classes'])}"]
    for result in results:
        prefix = f"{'*' if result.get('could_be_best') else ' '} {result['name']:<{width}}"
        if result["accuracy"] is None:
            lines.append(f"{prefix}  failed: {result['failure']}")
            continue
        rates = " ".join("    –" if rate is None else f"{rate:5.0%}" for rate in result["tpr"].values())
        auc = "    –" if result.get("auc") is None else f"{result['auc']:.3f}"
        lines.append(
            f"{prefix}  {result['accuracy']:8.1%}  {result['balanced_accuracy']:8.1%}  {auc}  {rates}"
        )
    return [*lines, "* cannot be told from the best"]


def _format_accuracy_grid(summary: ComparisonSummary) -> list[str]:
    """Return a study's accuracies in the layout of its paper's table."""
    cells = {(result["row"], result["column"]): f"{result['accuracy']:.1%}" for result in summary["results"]}
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    grid = [[f"Accuracy by {summary['column_title'].lower()}", *columns]]
    grid += [[row, *(cells.get((row, column), "–") for column in columns)] for row in rows]
    first_width, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    return ["  ".join([line[0].ljust(first_width), *map(str.rjust, line[1:], widths)]) for line in grid]
