"""Compare saved models, each scored only on samples that it was not fitted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import thread_time
from typing import Any

import numpy as np
import pandas as pd

from cellqc.classification.dataset import Dataset
from cellqc.classification.expected_performance import estimate_performance
from cellqc.classification.model import SYNTHETIC_MODEL_MESSAGE, Model
from cellqc.classification.specimen_dataset import group_by_mosaic
from cellqc.classification.suite import ValidationProtocol
from cellqc.core.cache import DiskCache
from cellqc.core.errors import IncompatibleModelError, InsufficientLabelsError, InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.types import GradingResult
from cellqc.estimators.factory import MIN_PROBABILITY
from cellqc.evaluation.comparison.aggregation import aggregate_trials, resolve_critical_error
from cellqc.evaluation.comparison.families import SplitResult
from cellqc.evaluation.comparison.plan import SplitPlan
from cellqc.evaluation.comparison.record import FORMAT_VERSION, Comparison
from cellqc.evaluation.comparison.samples import CommonSamples
from cellqc.evaluation.comparison.trials import Trial
from cellqc.extraction.extractor import PROPERTIES_ONLY_RECIPE
from cellqc.extraction.specimens import find_layouts
from cellqc.metadata.class_names import normalize_class_name
from cellqc.metrics.class_merging import (
    ClassMerges,
    find_one_vs_rest_class,
    format_rest_class_name,
    make_one_vs_rest_merges,
    map_to_merged_names,
)
from cellqc.registration.mosaic import MosaicLayout
from cellqc.services.comparison.data import ComparisonData, measure_extraction_seconds, summarize_dataset
from cellqc.services.comparison.model_predictions import get_out_of_fold_predictions, predict_by_specimen
from cellqc.services.inputs.image_dataset import ImageDataset
from cellqc.services.specimens.membership import select_members

_UNSEEN_PROTOCOL_TEXT = (
    "Each saved model grades the same images. None was trained on them, or on others of their groups."
)
_OUT_OF_FOLD_PROTOCOL_TEXT = (
    "Each saved model is judged on the same images. Where it learnt from one, the grade that counts is the one "
    "from its own tests, in which that image and its group were held out."
)
_SPECIMEN_NOTE = "A model that grades whole colonies gives each image the grade of its colony."
# Sentinel indices for rows without an out-of-fold prediction: those not trained on, and those trained on but
# never tested.
_UNSEEN_ROW, _TRAINING_ONLY_ROW = -1, -2


@dataclass(frozen=True, eq=False)
class CandidateModel:
    """A model, with the current names of any of its classes that have been renamed."""

    model: Model
    current_class_names: Mapping[str, str] = field(default_factory=dict)

    @property
    def classes(self) -> list[str]:
        return [self.current_class_names.get(name, name) for name in self.model.classes]


@dataclass(frozen=True)
class FixedRule:
    """A grader of whole fields that is not fitted to their labels."""

    title: str
    classes: Sequence[str]
    grade_fields: Callable[[Dataset], list[GradingResult]]


def compare_models(
    data: ComparisonData,
    candidates: dict[str, CandidateModel],
    critical_error: list[str] | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    *,
    use_out_of_fold: bool = False,
    get_current_name: Callable[[str], str] = str,
    rule: FixedRule | None = None,
) -> Comparison:
    """Score `candidates` and `rule` on the same samples.

    A model's training images are excluded, unless `use_out_of_fold` substitutes its out-of-fold
    predictions for them. `get_current_name` maps the name of a label to the current name of its class.
    """
    if not candidates and not rule:
        raise InvalidParameterError("Choose at least one model.")
    datasets = {
        name: _build_model_dataset(data, name, candidate.model, progress)
        for name, candidate in candidates.items()
    }
    layouts: dict[str, list[MosaicLayout]] = {}
    for name, dataset in datasets.items():
        if (model := candidates[name].model).specimen_model:
            layouts[name] = _find_row_layouts(data.open_images(model.recipe), dataset, progress)
            datasets[name] = replace(
                group_by_mosaic(dataset, layouts[name]), notes=[*dataset.notes, _SPECIMEN_NOTE]
            )
    recipes = [
        *(candidate.model.recipe for candidate in candidates.values()),
        *[PROPERTIES_ONLY_RECIPE] * bool(rule),
    ]
    image_dataset, all_datasets = data.open_images(recipes[0]), list(datasets.values())
    if rule:
        rule_dataset = data.open_images(PROPERTIES_ONLY_RECIPE).build_dataset(
            PROPERTIES_ONLY_RECIPE, progress
        )
        rule_results = rule.grade_fields(rule_dataset)
        all_datasets.append(
            rule_dataset.select_rows(np.array([bool(result.grade) for result in rule_results]))
        )
    samples = CommonSamples.from_datasets(all_datasets, len({repr(recipe.regions) for recipe in recipes}) > 1)
    out_of_fold_indices = {
        name: _find_out_of_fold_indices(candidate.model, datasets[name], use_out_of_fold)
        for name, candidate in candidates.items()
    }
    common_dataset = _select_testable_samples(
        samples, [(candidates[name].model, datasets[name], out_of_fold_indices[name]) for name in candidates]
    )
    common_dataset, get_shared_name = _map_to_shared_classes(
        common_dataset, list(candidates.values()), get_current_name, rule.classes if rule else ()
    )
    samples, sample_indices = replace(samples, dataset=common_dataset), np.arange(len(common_dataset.rows))
    trials: dict[str, Trial] = {}
    method_entries: list[dict[str, Any]] = []
    for name, candidate in candidates.items():
        model, shared_class_indices = (
            candidate.model,
            [common_dataset.classes.index(get_shared_name(label)) for label in candidate.classes],
        )
        trials[name] = _evaluate_model(
            model,
            samples,
            datasets[name],
            out_of_fold_indices[name],
            np.array(shared_class_indices),
            layouts.get(name, []),
            image_dataset.cache,
            progress,
        )
        method_entries.append(
            {"name": name, "title": name, "row": name, "column": ""}
            | {"describing_seconds": measure_extraction_seconds(datasets[name], model.recipe, image_dataset)}
            | {"review_share": estimate_performance(model).review_fraction}
        )
    if rule:
        result_by_sample = dict(
            zip(samples.map_rows_to_samples(rule_dataset).tolist(), rule_results, strict=True)
        )
        grades = np.array(
            [
                common_dataset.classes.index(get_shared_name(result_by_sample[sample_index].grade))
                for sample_index in sample_indices
            ]
        )
        scores = np.log(np.maximum(np.eye(len(common_dataset.classes))[grades], MIN_PROBABILITY))
        trials[rule.title] = Trial({0: SplitResult(scores, grades)})
        method_entries.append(
            {
                "name": rule.title,
                "title": rule.title,
                "row": rule.title,
                "column": "",
                "describing_seconds": None,
            }
            | {"review_share": float(np.mean([result.status == "review" for result in rule_results]))}
        )
    plan = SplitPlan(ValidationProtocol(), [[(sample_indices[:0], sample_indices)]], sample_indices, {})
    critical_classes = list(dict.fromkeys(map(get_shared_name, critical_error or ())))
    resolved_critical_error = resolve_critical_error(
        common_dataset.classes, critical_classes if len(critical_classes) == 2 else None
    )
    comparison = aggregate_trials(common_dataset, method_entries, trials, plan, seed, resolved_critical_error)
    heading = {"format": FORMAT_VERSION, "suite": "models", "title": "Saved models"}
    table_titles = {
        "row_title": "Model",
        "column_title": "",
        "protocol": _OUT_OF_FOLD_PROTOCOL_TEXT if use_out_of_fold else _UNSEEN_PROTOCOL_TEXT,
    }
    return replace(
        comparison,
        summary=heading
        | table_titles
        | summarize_dataset(common_dataset, image_dataset, seed)
        | comparison.summary,
    )


def _build_model_dataset(
    data: ComparisonData, name: str, model: Model, progress: ProgressCallback
) -> Dataset:
    dataset = replace(data.open_images(model.recipe), load_settings=model.load_settings).build_dataset(
        model.recipe, progress
    )
    if set(dataset.columns) != set(model.columns):
        requirement = "a table with the columns that it was trained on" if model.columns else "images"
        raise IncompatibleModelError(f"The model {name} needs {requirement}.")
    if model.columns:
        values = dataset.features.values[:, [dataset.columns.index(column) for column in model.columns]]
        dataset = replace(dataset, features=replace(dataset.features, values=values))
    return dataset


def _find_row_layouts(
    image_dataset: ImageDataset, dataset: Dataset, progress: ProgressCallback
) -> list[MosaicLayout]:
    """Return layouts whose members index `dataset.rows`. Stored ones come first, since people correct those."""
    if image_dataset.get_stored_layouts and (layouts := image_dataset.get_stored_layouts()):
        row_by_source = {row.index: row_index for row_index, row in enumerate(dataset.rows)}
        return [
            select_members(layout, row_by_source)
            for layout in layouts
            if row_by_source.keys() & layout.members
        ]
    sources = [row.source for row in dataset.rows if row.source]
    return find_layouts(sources, dataset.load_settings, image_dataset.cache, progress)


def _find_out_of_fold_indices(model: Model, dataset: Dataset, use_out_of_fold: bool) -> np.ndarray:
    """Return each row's index in the model's out-of-fold predictions, or `_UNSEEN_ROW` or
    `_TRAINING_ONLY_ROW`.
    """
    if model.columns:
        training_vectors = {vector.tobytes() for vector in model.features.values}
        return np.array(
            [
                _TRAINING_ONLY_ROW if vector.tobytes() in training_vectors else _UNSEEN_ROW
                for vector in dataset.features.values
            ]
        )
    examples = model.examples
    tested_rows = [
        row for row, origin in enumerate(examples.origins) if origin == "person" and use_out_of_fold
    ]
    index_by_key = {
        (
            examples.fingerprints[row],
            examples.names[row].rpartition(" #")[2] if model.recipe.regions else "0",
        ): index
        for index, row in enumerate(tested_rows)
    }
    row_keys = [
        (row.properties.fingerprint if row.properties else "", str(row.object_number)) for row in dataset.rows
    ]
    return np.array(
        [
            index_by_key.get(key, _TRAINING_ONLY_ROW if key[0] in model.fingerprints else _UNSEEN_ROW)
            for key in row_keys
        ]
    )


def _select_testable_samples(
    samples: CommonSamples, model_data: list[tuple[Model, Dataset, np.ndarray]]
) -> Dataset:
    """Return the samples for which every model has a prediction from a fit that excluded their whole
    group.
    """
    common_dataset = samples.dataset
    if not common_dataset.rows:
        raise InsufficientLabelsError(
            "There is no labelled image that all of these can grade. Test fewer of them together."
        )
    is_excluded = np.zeros(len(common_dataset.rows), bool)
    for model, dataset, out_of_fold_indices in model_data:
        sample_by_row = samples.map_rows_to_samples(dataset)
        rows = pd.DataFrame({"sample": sample_by_row, "group": dataset.groups, "place": out_of_fold_indices})
        rows["fold"] = np.where(
            out_of_fold_indices >= 0,
            model.out_of_fold.folds[out_of_fold_indices.clip(0)],
            out_of_fold_indices,
        )
        training_folds = rows[rows["place"] != _UNSEEN_ROW].groupby("group")["fold"]
        # An older model's folds may split what is now one group.
        is_unbiased = (rows["place"] >= 0) & (rows["group"].map(training_folds.nunique()) == 1)
        is_excluded[
            sample_by_row[
                (rows["group"].isin(list(training_folds.groups)) & ~is_unbiased).to_numpy()
                & (sample_by_row >= 0)
            ]
        ] = True
    if is_excluded.all():
        raise InsufficientLabelsError(
            "Every one of these images was trained on, or shares a group with one that was, so scores would flatter. "
            "Label new images, or choose another labelled set."
        )
    note = f"{is_excluded.sum():,} images were left out, since a model had learnt from them or from others of their groups."
    return replace(
        common_dataset.select_rows(~is_excluded),
        notes=[*common_dataset.notes, *[note] * bool(is_excluded.any())],
    )


def _map_to_shared_classes(
    common_dataset: Dataset,
    candidates: list[CandidateModel],
    get_current_name: Callable[[str], str],
    extra_classes: Sequence[str],
) -> tuple[Dataset, Callable[[str], str]]:
    """Relabel the samples with classes that all models can be scored on.

    Also return a function that maps any class name to its shared class.
    """
    name_by_key: dict[str, str] = {}
    # A model may predict a class that these images lack.
    for name in [
        *map(get_current_name, common_dataset.classes),
        *(name for candidate in candidates for name in candidate.classes),
        *extra_classes,
    ]:
        name_by_key.setdefault(normalize_class_name(name), name)
    labeled_classes = [
        name_by_key[normalize_class_name(get_current_name(name))] for name in common_dataset.classes
    ]
    positive_classes = {
        name_by_key[normalize_class_name(candidate.current_class_names.get(positive_class, positive_class))]
        for candidate in candidates
        if (positive_class := find_one_vs_rest_class(candidate.model.classes))
        and name_by_key[
            normalize_class_name(
                candidate.current_class_names.get(
                    format_rest_class_name(positive_class), format_rest_class_name(positive_class)
                )
            )
        ]
        not in labeled_classes
    }
    if len(positive_classes) > 1:
        raise InvalidParameterError(
            f"These models tell different classes from the rest ({', '.join(sorted(positive_classes))}). Test them apart."
        )
    merges: ClassMerges = {}
    notes = common_dataset.notes
    for positive_class in positive_classes:
        merges = make_one_vs_rest_merges(positive_class, list(name_by_key.values()))
        notes = [
            *notes,
            f"A model only tells {positive_class} from {format_rest_class_name(positive_class)}, so all are judged on that.",
        ]
    shared_name_by_key = dict(
        zip(name_by_key, map_to_merged_names(list(name_by_key.values()), merges), strict=True)
    )
    classes = list(dict.fromkeys(shared_name_by_key.values()))
    class_indices = np.array(
        [classes.index(shared_name_by_key[normalize_class_name(name)]) for name in labeled_classes]
    )
    relabeled_dataset = replace(
        common_dataset, labels=class_indices[common_dataset.labels], classes=classes, notes=notes
    )
    return relabeled_dataset, lambda name: shared_name_by_key.get(normalize_class_name(name), name)


def _evaluate_model(
    model: Model,
    samples: CommonSamples,
    dataset: Dataset,
    out_of_fold_indices: np.ndarray,
    shared_class_indices: np.ndarray,
    layouts: Sequence[MosaicLayout],
    cache: DiskCache,
    progress: ProgressCallback,
) -> Trial:
    """Score `model`. `shared_class_indices` holds the shared class index of each of its classes.

    `layouts` are the mosaics of `dataset`, if the model grades specimens.
    """
    common_dataset, evaluation_data = samples.dataset, samples.build_evaluation_data(dataset)
    if model.synthetic and not all(
        row.properties and row.properties.is_synthetic for row in common_dataset.rows
    ):
        return Trial(failure=SYNTHETIC_MODEL_MESSAGE)
    if evaluation_data.features.blocks != model.features.blocks:
        return Trial(failure="These images' channels differ from those the model was trained on.")
    if not np.isin(common_dataset.labels, shared_class_indices).any():
        return Trial(
            failure=f"The model's classes ({', '.join(model.classes)}) are not those of these images."
        )
    is_tested = samples.map_rows_to_samples(dataset) >= 0
    seconds = None
    if model.specimen_model:
        needs_prediction = is_tested & (out_of_fold_indices < 0)
        unseen_layouts = [layout for layout in layouts if needs_prediction[list(layout.members)].any()]
        class_probabilities = predict_by_specimen(model, dataset, unseen_layouts, cache, progress)[is_tested]
        predicted = class_probabilities.argmax(axis=1)
    else:
        X, start_time = evaluation_data.features.values, thread_time()
        class_probabilities = model.predict_probabilities(X)
        seconds, predicted = (thread_time() - start_time) / len(X), model.estimator.predict(X)
    out_of_fold_indices = out_of_fold_indices[is_tested]
    is_training_row = out_of_fold_indices >= 0
    class_probabilities[is_training_row], predicted[is_training_row] = (
        array[out_of_fold_indices[is_training_row]] for array in get_out_of_fold_predictions(model)
    )
    scores = np.log(
        np.maximum(
            class_probabilities @ np.eye(evaluation_data.class_count)[shared_class_indices],
            MIN_PROBABILITY**2,
        )
    )
    return Trial(
        {
            0: evaluation_data.pool_by_sample(
                SplitResult(scores, shared_class_indices[predicted], {}, seconds), np.arange(len(predicted))
            )
        }
    )
