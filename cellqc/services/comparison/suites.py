"""Run a comparison suite."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cellqc import registry
from cellqc.classification.dataset import Dataset
from cellqc.classification.suite import Study, Suite, SuiteMethod, load_suite
from cellqc.core.errors import (
    FitFailedError,
    InsufficientLabelsError,
    InvalidParameterError,
    WeightsUnavailableError,
)
from cellqc.core.parallel import use_process_backend
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.evaluation.comparison.aggregation import aggregate_trials, resolve_critical_error
from cellqc.evaluation.comparison.families import MemberCache
from cellqc.evaluation.comparison.plan import check_leave_one_out_size, make_split_plan
from cellqc.evaluation.comparison.record import FORMAT_VERSION, Comparison
from cellqc.evaluation.comparison.samples import CommonSamples, drop_features
from cellqc.evaluation.comparison.trials import Trial, run_trials
from cellqc.extraction.recipes import encode_recipe, resolve_recipe
from cellqc.metrics.class_merging import map_to_merged_names
from cellqc.registry import Recipe
from cellqc.services.comparison.data import (
    ComparisonData,
    measure_extraction_seconds,
    merge_dataset_classes,
    summarize_dataset,
)
from cellqc.services.comparison.options import ComparisonOptions, encode_options

# Features beyond this total are dropped from memory, and reloaded from the cache when needed.
MAX_IN_MEMORY_BYTES = 400_000_000
# Worker processes repay their startup cost for this many feature sets of this many small images.
_MIN_FEATURE_SET_COUNT, _MIN_IMAGE_COUNT, _MAX_SMALL_IMAGE_PIXELS = 8, 500, 256**2


def compare_suite(
    data: ComparisonData, options: ComparisonOptions, progress: ProgressCallback = ignore_progress
) -> Comparison:
    suite_definition = load_suite(options.suite, ())
    entry = registry.get_entry("suite", options.suite)
    if isinstance(suite_definition, Study):
        comparison = _run_study(data, suite_definition, options, progress)
    else:
        comparison = _compare_methods(data, suite_definition, options, progress)
    title = entry.title + (
        f", on {registry.get_entry('descriptor', options.descriptor).title}" if options.descriptor else ""
    )
    heading = {
        "format": FORMAT_VERSION,
        "suite": entry.name,
        "title": title,
        "options": encode_options(options),
    }
    table_titles = {"row_title": suite_definition.row_title, "column_title": suite_definition.column_title}
    return replace(comparison, summary=heading | table_titles | comparison.summary)


def _run_study(
    data: ComparisonData, study: Study, options: ComparisonOptions, progress: ProgressCallback
) -> Comparison:
    if options.protocol == "loo" or options.select:
        raise InvalidParameterError(
            f"The suite {options.suite!r} has a protocol and features of its own. {study.protocol}"
        )
    recipe = data.apply_segmenter(options.apply_to_recipe(study.recipe))
    if recipe.steps != study.recipe.steps:
        raise InvalidParameterError(
            f"The suite {options.suite!r} cannot use a bag of features. Choose another descriptor."
        )
    image_dataset = data.open_images(recipe)
    dataset = image_dataset.build_dataset(recipe, progress)
    dataset = merge_dataset_classes(dataset, options.resolve_merges(dataset.classes))
    dataset.validate_for_scoring()
    rows = study.run(
        dataset.features, dataset.labels, dataset.groups, dataset.classes, options.seed, progress
    )
    majority_class, majority_count = max(
        summarize_dataset(dataset, image_dataset, 0)["counts"].items(), key=lambda item: item[1]
    )
    results = [row | {"title": f"{row['row']}, {row['column']}"} for row in rows]
    study_summary = {
        "protocol": study.protocol,
        "baseline": majority_count / len(dataset.rows),
        "commonest": majority_class,
        "results": results,
    }
    return Comparison(summarize_dataset(dataset, image_dataset, options.seed) | study_summary)


def _resolve_methods(
    data: ComparisonData, suite: Suite, options: ComparisonOptions
) -> tuple[list[SuiteMethod], str | None]:
    """Return the suite's methods with `options` applied, and the name of the reference method, which is
    last.
    """
    methods = [
        replace(method, recipe=data.apply_segmenter(options.apply_to_recipe(method.recipe)))
        for method in suite.methods
    ]
    if not options.reference:
        return methods, None
    recipe = data.apply_segmenter(resolve_recipe(options.reference))
    if len({repr(method.recipe.regions) for method in methods}) == 1:
        recipe = replace(recipe, regions=methods[0].recipe.regions)
    recipe = replace(recipe, name=f"recipe-{recipe.name}", title=f"The {recipe.name} recipe")
    return [*methods, SuiteMethod(recipe, recipe.title, "")], recipe.name


def _group_by_features(methods: Sequence[SuiteMethod], is_feature_table: bool) -> dict[str, list[Recipe]]:
    recipes_by_features: dict[str, list[Recipe]] = {}
    for method in methods:
        recipes_by_features.setdefault(
            "" if is_feature_table else repr((method.recipe.descriptors, method.recipe.regions)), []
        ).append(method.recipe)
    return recipes_by_features


def _has_many_small_images(dataset: Dataset) -> bool:
    shapes = [row.properties.shape for row in dataset.rows if row.properties]
    return len(shapes) >= _MIN_IMAGE_COUNT and max(map(math.prod, shapes)) <= _MAX_SMALL_IMAGE_PIXELS


def _extract_feature_sets(
    data: ComparisonData,
    recipes_by_features: dict[str, list[Recipe]],
    leave_one_out: bool,
    progress: ProgressCallback,
) -> tuple[dict[str, Dataset], dict[str, str]]:
    """Return the data set for each feature set, and the error message for each that failed."""
    datasets: dict[str, Dataset] = {}
    errors, held_bytes, has_small_images = {}, 0, False
    for key, (recipe, *_) in recipes_by_features.items():
        try:
            with use_process_backend(
                enabled=has_small_images and len(recipes_by_features) >= _MIN_FEATURE_SET_COUNT
            ):
                dataset = data.open_images(recipe).build_dataset(recipe, progress)
        except (InsufficientLabelsError, WeightsUnavailableError) as error:
            errors[key] = error
            continue
        has_small_images = _has_many_small_images(dataset)
        if leave_one_out:
            check_leave_one_out_size(len(dataset.rows), len(set(dataset.groups)))
        held_bytes += dataset.features.values.nbytes
        datasets[key] = (
            dataset if held_bytes < MAX_IN_MEMORY_BYTES or not datasets else drop_features(dataset)
        )
    if not datasets:
        raise next(iter(errors.values()))
    return datasets, {key: str(error) for key, error in errors.items()}


def _compare_methods(
    data: ComparisonData, suite_definition: Suite, options: ComparisonOptions, progress: ProgressCallback
) -> Comparison:
    methods, reference_name = _resolve_methods(data, suite_definition, options)
    image_dataset = data.open_images(methods[0].recipe)
    is_feature_table = image_dataset.feature_table is not None
    if (is_feature_table or options.descriptor) and len(
        _group_by_features(suite_definition.methods, False)
    ) > 1:
        raise InvalidParameterError(
            f"The suite {options.suite!r} compares descriptors, so it needs images and its own descriptors."
        )
    if is_feature_table and options.descriptor:
        raise InvalidParameterError(
            "A table of features cannot be described again. Leave out the descriptor."
        )
    leave_one_out = options.resolve_protocol(suite_definition, 0).kind == "loo"
    datasets, errors = _extract_feature_sets(
        data, _group_by_features(methods, is_feature_table), leave_one_out, progress
    )
    samples = CommonSamples.from_datasets(
        list(datasets.values()), len({repr(method.recipe.regions) for method in methods}) > 1
    )
    unmerged_classes = samples.dataset.classes
    merges = options.resolve_merges(unmerged_classes)
    samples = replace(samples, dataset=merge_dataset_classes(samples.dataset, merges))
    common_dataset = samples.dataset
    common_dataset.validate_for_scoring()
    merged_by_class = dict(zip(unmerged_classes, map_to_merged_names(unmerged_classes, merges), strict=True))
    critical_error = [
        merged_by_class[name] for name in resolve_critical_error(unmerged_classes, options.feared) or ()
    ]

    suite = load_suite(options.suite, common_dataset.classes)
    assert isinstance(suite, Suite)
    methods, reference_name = _resolve_methods(data, suite, options)
    plan = make_split_plan(
        options.resolve_protocol(suite, len(common_dataset.rows)),
        common_dataset.labels,
        common_dataset.groups,
        options.seed,
    )
    recipes_by_features = _group_by_features(methods, is_feature_table)
    trials: dict[str, Trial] = {}
    extraction_seconds: dict[str, float] = {}
    member_cache: MemberCache = {}
    for set_number, (key, recipes) in enumerate(recipes_by_features.items(), 1):
        if key in errors:
            trials |= {recipe.name: Trial(failure=errors[key]) for recipe in recipes}
            continue
        dataset = datasets.pop(key)
        if not dataset.features.blocks:
            dataset = data.open_images(recipes[0]).build_dataset(recipes[0], progress)
        stage = "Testing on held-out images" + (
            f" (features {set_number} of {len(recipes_by_features)})" if len(recipes_by_features) > 1 else ""
        )
        trials |= run_trials(
            samples.build_evaluation_data(dataset), recipes, plan, options.seed, stage, progress, member_cache
        )
        extraction_seconds |= dict.fromkeys(
            (recipe.name for recipe in recipes),
            measure_extraction_seconds(dataset, recipes[0], image_dataset),
        )
    if all(trial.failure for name, trial in trials.items() if name != reference_name):
        raise FitFailedError(f"No method could be scored. {trials[methods[0].recipe.name].failure}")
    method_entries = [
        _describe_method(method, extraction_seconds.get(method.recipe.name)) for method in methods
    ]
    comparison = aggregate_trials(
        common_dataset,
        method_entries,
        trials,
        plan,
        options.seed,
        critical_error if len(set(critical_error)) == 2 else None,
        reference_name,
    )
    data_summary = summarize_dataset(common_dataset, image_dataset, options.seed) | {
        "protocol": plan.description,
        "renamed": merged_by_class,
    }
    return replace(comparison, summary=data_summary | comparison.summary)


def _describe_method(method: SuiteMethod, extraction_seconds: float | None) -> dict[str, Any]:
    recipe = method.recipe
    table_cell = {"name": recipe.name, "title": recipe.title, "row": method.row, "column": method.column}
    return table_cell | {"recipe": encode_recipe(recipe), "describing_seconds": extraction_seconds}
