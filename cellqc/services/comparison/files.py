"""Run a comparison on files outside any project, and export the result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.evaluation.comparison.record import Comparison
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS
from cellqc.io.source import LoadSettings
from cellqc.reports.comparison.table import build_export_rows
from cellqc.reports.outputs import write_report, write_table
from cellqc.services.comparison.data import ComparisonData
from cellqc.services.comparison.options import ComparisonOptions
from cellqc.services.comparison.saved_models import CandidateModel, compare_models
from cellqc.services.comparison.suites import compare_suite
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.storage.model_file import load_model


def compare(
    data: str | Path,
    suite: str = "joutsijoki",
    *,
    models: Sequence[str | Path] = (),
    labels: str | Path | None = None,
    groups: str = "auto",
    find: str | None = None,
    loading: LoadSettings = DEFAULT_LOAD_SETTINGS,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Comparison:
    """Score many methods, or saved models, on the same test images.

    Args:
        data: A folder or zip of labelled images, or a table of features.
        suite: The name of the set of methods to score.
        models: Model files to score in place of a suite. Their training images are excluded.
        labels: A table of labels, or the names of the classes with commas between.
        groups: "auto", "none", a metadata key such as "line", or a regular expression.
        find: A segmenter whose colonies or cells are graded in place of whole fields.
        loading: How stacks and channels are read.
        progress: Called with a stage, the number done and the total.
        **options: `protocol`, `folds`, `repeats`, `seed`, `descriptor`, `select`, `reference`, `versus_rest`,
            `merges`, `feared` and `refit_scaling`, as `cellqc compare` takes them.

    Returns:
        A comparison whose `summary` is what `cellqc compare --json` prints.
    """
    comparison_options, paths = ComparisonOptions(suite, **options), [Path(path) for path in models]
    has_unique_stems = len({path.stem for path in paths}) == len(paths)
    model_by_name = {path.stem if has_unique_stems else str(path): load_model(path) for path in paths}
    if model_by_name and loading == DEFAULT_LOAD_SETTINGS:
        loading = next(iter(model_by_name.values())).load_settings
    comparison_data = ComparisonData.from_files(open_image_dataset(data, labels, groups, loading), find)
    if model_by_name:
        return compare_models(
            comparison_data,
            {name: CandidateModel(model) for name, model in model_by_name.items()},
            comparison_options.feared,
            comparison_options.seed,
            progress,
        )
    return compare_suite(comparison_data, comparison_options, progress)


def export(comparison: Comparison, csv: Path | None = None, html: Path | None = None) -> None:
    """Write a comparison's table of scores, its report, or both.

    Args:
        comparison: What `compare` returned.
        csv: Where to write the table. A name that ends in .xlsx gives a workbook.
        html: Where to write the report, which needs no network.
    """
    if csv:
        write_table(csv, build_export_rows(comparison.summary))
    if html:
        from cellqc.reports.comparison.page import render_comparison_report

        write_report(html, render_comparison_report(comparison))
