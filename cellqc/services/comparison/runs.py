"""Run and store comparisons in a project, and adopt a compared method as its model."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cellqc.classification.dataset import Dataset
from cellqc.classification.expected_performance import estimate_review_fraction_from_scores
from cellqc.core.cache import build_cache_key
from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import RecordHeader
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.core.types import GradingResult
from cellqc.evaluation.comparison.record import (
    Comparison,
    ComparisonPredictions,
    ComparisonSummary,
    list_results,
    rename_models,
    rename_summary_classes,
)
from cellqc.extraction.recipes import resolve_recipe
from cellqc.metrics.class_merging import (
    find_one_vs_rest_class,
    make_one_vs_rest_merges,
    map_to_merged_names,
)
from cellqc.registry import Part, Recipe
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.services.comparison.adoption_protocol import describe_adoption, select_card_protocol
from cellqc.services.comparison.data import ComparisonData
from cellqc.services.comparison.options import decode_options
from cellqc.services.comparison.saved_models import CandidateModel, FixedRule, compare_models
from cellqc.services.grading.threshold_rule import (
    activate_rule,
    can_grade_by_rule,
    compute_rule_results,
    get_project_rule,
)
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.services.inputs.scored_labels import select_scored_labels
from cellqc.services.projects.classes import get_critical_error
from cellqc.services.projects.settings import get_project_targets
from cellqc.services.training.card import build_display_names
from cellqc.services.training.models import activate_model, get_model_titles, open_model, store_model
from cellqc.services.training.train import train_on_project
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

SUITE_RUN_KIND, MODEL_RUN_KIND = "comparison", "model-comparison"
ADOPT_JOB_KIND = "adopt"
_MAX_SEARCHED_RUNS, _DEFAULT_GRADER_COUNT = 20, 3
# The pseudo model id of the threshold rule on the differentiated fraction.
RULE_ID = 0


@write_service
def compare_project_methods(
    project: Project, progress: ProgressCallback = ignore_progress, *, author: str, **options: Any
) -> int:
    """Run a suite and the project's recipe on the project's labels, and return the run id.

    `options` have the keys of `encode_options`.
    """
    from cellqc.services.comparison.suites import compare_suite

    default_options: dict[str, Any] = {
        "reference": project.settings.recipe,
        "feared": _get_labeled_critical_error(project),
    }
    label_digest = _compute_label_digest(project)
    return _store_run(
        project,
        SUITE_RUN_KIND,
        compare_suite(
            ComparisonData.from_project(project), decode_options(default_options | options), progress
        ),
        author,
        label_digest,
    )


@write_service
def compare_project_models(
    project: Project,
    progress: ProgressCallback = ignore_progress,
    *,
    author: str,
    model_ids: list[int],
    directory: str | None = None,
    is_requested: bool = True,
) -> int:
    """Test saved models on the project's labels, or on the labeled images in `directory`. Return the run
    id.

    `model_ids` may include `RULE_ID`. `is_requested` is false if a page started the run automatically.
    """
    titles, revision = get_model_titles(project), project.labels.get_revision()
    label_digest = _compute_label_digest(project)
    # The rule comes last, as its result does.
    model_ids = sorted(dict.fromkeys(model_ids), key=lambda model_id: model_id == RULE_ID)
    if directory and RULE_ID in model_ids:
        raise InvalidParameterError(
            "The rule is tested on the project's own labels. Leave the folder empty, or the rule out."
        )
    candidates = {
        titles[model_id]: CandidateModel(
            open_model(project, project.models.get(model_id)),
            project.models.get_current_class_names(model_id),
        )
        for model_id in model_ids
        if model_id != RULE_ID
    }
    data = ComparisonData.from_project(project)
    if directory:
        data = ComparisonData.from_files(
            open_image_dataset(
                Path(directory), load_settings=next(iter(candidates.values())).model.load_settings
            )
        )
    comparison = compare_models(
        data,
        candidates,
        _get_labeled_critical_error(project) if not directory else None,
        progress=progress,
        use_out_of_fold=not directory,
        get_current_name=lambda name: project.classes.resolve_name(project.classes.find_id(name)) or name,
        rule=_build_fixed_rule(project, progress) if RULE_ID in model_ids else None,
    )
    for result, model_id in zip(comparison.summary["results"], model_ids, strict=True):
        result["model"] = model_id
    # Only a test on the project's labels goes out of date with them.
    comparison.summary.update(
        revision=None if directory else revision, newest=max(titles, default=RULE_ID), asked=is_requested
    )
    return _store_run(project, MODEL_RUN_KIND, comparison, author, label_digest)


def _build_fixed_rule(project: Project, progress: ProgressCallback) -> FixedRule:
    rule = get_project_rule(project)

    def grade_fields(dataset: Dataset) -> list[GradingResult]:
        image_by_sample = {sample.id: sample.image_id for sample in project.samples.list_by_segmenter()}
        image_ids = [image_by_sample[row.sample_id] for row in dataset.rows if row.sample_id]
        result_by_image = compute_rule_results(project, rule, image_ids, progress)
        return [result_by_image[image_id] for image_id in image_ids]

    return FixedRule(f"the rule “{rule.description}”", rule.grades, grade_fields)


def get_grader_titles(project: Project) -> dict[int, str]:
    """Return the titles of the available graders by id: the models, newest first, then the threshold rule."""
    return get_model_titles(project) | (
        {RULE_ID: "The rule on the differentiated share"} if can_grade_by_rule(project) else {}
    )


def get_active_grader_id(project: Project) -> int | None:
    """Return the id of the model that grades new images, `RULE_ID`, or None if there is no grader."""
    model = project.models.get_active()
    return RULE_ID if project.rules.get_active() else model.id if model else None


def list_default_grader_ids(project: Project) -> list[int]:
    """Return the graders that the Compare page tests by default: the active one, the rule and the newest
    models.

    The rule is omitted if the encoder is not installed, since opening a page must not start its download.
    """
    available_ids = [
        grader_id
        for grader_id in get_grader_titles(project)
        if grader_id != RULE_ID or get_pretrained_encoder().is_installed()
    ]
    active_id = get_active_grader_id(project)
    return sorted(available_ids, key=lambda grader_id: (grader_id != active_id, grader_id != RULE_ID))[
        :_DEFAULT_GRADER_COUNT
    ]


@write_service
def activate_grader(project: Project, grader_id: int, author: str) -> None:
    if grader_id == RULE_ID:
        activate_rule(project, get_project_rule(project), author)
    else:
        activate_model(project, grader_id, author)


def find_latest_model_test(project: Project, model_ids: Collection[int]) -> int | None:
    """Return the id of the newest run that tested exactly `model_ids` on the project's labels, if any."""
    for record in list_runs(project, MODEL_RUN_KIND)[:_MAX_SEARCHED_RUNS]:
        summary = project.records.get_body(record.id)["summary"]
        if summary.get("revision") is not None and {result["model"] for result in summary["results"]} == set(
            model_ids
        ):
            return record.id
    return None


def needs_model_test(project: Project, model_ids: Collection[int]) -> bool:
    """Return whether a page should start a test of `model_ids`. One that was already attempted is not repeated."""
    job = project.jobs.get_latest(MODEL_RUN_KIND)
    if job and (
        job.active or set(job.arguments["models"]) == set(model_ids) and not job.arguments.get("folder")
    ):
        return False
    return find_latest_model_test(project, model_ids) is None


def has_requested_test(project: Project) -> bool:
    """Return whether a person requested the newest model test, and no model has been added since."""
    summary = (project.records.get_latest_body(MODEL_RUN_KIND) or {}).get("summary", {})
    return bool(summary.get("asked")) and summary["newest"] == max(get_model_titles(project), default=RULE_ID)


def has_scored_labels(project: Project) -> bool:
    """Return whether there is any label that a comparison can use."""
    return bool(_get_scored_classes(project))


def _get_scored_classes(project: Project) -> dict[int, str]:
    """Return the class name of each scored label, by sample id."""
    labels = select_scored_labels(project).by_sample
    return {
        sample_id: label.name
        for sample_id, label in labels.items()
        if label.name and label.origin == "person"
    }


def _compute_label_digest(project: Project) -> str:
    """Return a digest that changes with any scored label, class merge or grouping rule, but not with a rename."""
    class_ids = {name: class_id for class_id, name in project.classes.get_names_by_id().items()}
    labels = sorted(
        (sample_id, class_ids.get(name)) for sample_id, name in _get_scored_classes(project).items()
    )
    return build_cache_key(labels, project.settings.groups)


def is_run_outdated(project: Project, run_id: int) -> bool:
    """Return whether a run on the project's labels is not known to be of the current ones."""
    body = project.records.get_body(run_id)
    is_directory_test = body["summary"].get("revision", 0) is None
    return not is_directory_test and body.get("label_digest") != _compute_label_digest(project)


def get_adopted_method(project: Project, run_id: int) -> str | None:
    """Return the name of the run's method that is being trained or has become the active model, if any."""
    job, active_model = project.jobs.get_latest(ADOPT_JOB_KIND), project.models.get_active()
    if job is None or job.arguments["run"] != run_id:
        return None
    is_in_use = job.state == "done" and active_model and job.result["model"] == active_model.id
    return job.arguments["name"] if job.active or is_in_use else None


def _get_labeled_critical_error(project: Project) -> list[str] | None:
    critical_error = get_critical_error(project)
    labeled_classes = set(_get_scored_classes(project).values())
    return list(critical_error) if critical_error and set(critical_error) <= labeled_classes else None


def _store_run(project: Project, kind: str, comparison: Comparison, author: str, label_digest: str) -> int:
    content_hash = None
    if comparison.predictions:
        with TemporaryDirectory(dir=project.directory) as directory:
            comparison.predictions.save(Path(directory, "predictions"))
            content_hash = project.store_file(Path(directory, "predictions"))
    summary = comparison.summary | {"author": author, "created": get_utc_timestamp()}
    names = summary.get("renamed") or summary["classes"]
    class_ids = {name: class_id for name in names if (class_id := project.classes.find_id(name))}
    return project.records.add(
        kind,
        summary["title"],
        {"summary": summary, "predictions": content_hash, "classes": class_ids, "label_digest": label_digest},
    )


def list_runs(project: Project, kind: str = SUITE_RUN_KIND) -> list[RecordHeader]:
    return project.records.list_by_kind(kind)


_load_predictions_cached = lru_cache(maxsize=2)(ComparisonPredictions.load)


def open_run(project: Project, run_id: int) -> Comparison:
    """Load a stored run, with the current names of its classes and models."""
    body = project.records.get_body(run_id)
    display_names = build_display_names(body["summary"]["classes"], _get_current_class_names(project, body))
    predictions = (
        _load_predictions_cached(project.get_file_path(body["predictions"])) if body["predictions"] else None
    )
    return rename_models(
        Comparison(rename_summary_classes(body["summary"], display_names), predictions),
        get_model_titles(project),
    )


def _get_current_class_names(project: Project, body: dict[str, Any]) -> dict[str, str]:
    return {
        old_name: new_name
        for old_name, class_id in body["classes"].items()
        if (new_name := project.classes.resolve_name(class_id))
    }


def estimate_method_review_fraction(
    project: Project, comparison: Comparison, result: dict[str, Any]
) -> float | None:
    """Return the fraction of images that the method of `result` would send to review as the project's
    model.
    """
    predictions, classes = comparison.predictions, comparison.summary["classes"]
    if predictions is None or "recipe" not in result:
        return result.get("review_share")
    critical_error = comparison.summary["feared"] if get_critical_error(project) else None
    targets, name = (
        replace(get_project_targets(project), feared=critical_error and tuple(critical_error)),
        result["name"],
    )
    scores = predictions.scores[name]
    return estimate_review_fraction_from_scores(
        scores, scores.argmax(axis=1), predictions.y_true, predictions.groups, classes, targets
    )


@write_service
def adopt_method(
    project: Project,
    progress: ProgressCallback = ignore_progress,
    *,
    run_id: int,
    method_name: str,
    author: str,
) -> dict[str, Any]:
    """Train one of a run's methods on the current labels, merged as in the run, and activate the model."""
    body = project.records.get_body(run_id)
    summary, current_names = body["summary"], _get_current_class_names(project, body)
    result = next(result for result in list_results(summary) if result["name"] == method_name)
    merged_by_class = _map_classes_to_merged(project, summary, current_names)
    labeled_classes = {label.name for label in project.labels.get_human_labels().values()}
    classes = list(
        dict.fromkeys(
            merged_by_class[class_name] for class_name in merged_by_class if class_name in labeled_classes
        )
    )
    model_class_by_run_class = {
        new_name: merged_by_class[current_names[old_name]]
        for old_name, new_name in summary["renamed"].items()
        if old_name in current_names
    }
    recipe = _remap_class_order(
        resolve_recipe(result["recipe"]),
        [model_class_by_run_class.get(old_name) for old_name in summary["classes"]],
        classes,
    )
    protocol = select_card_protocol(summary, result)
    model = train_on_project(
        project,
        recipe,
        progress,
        seed=protocol.seed,
        fold_count=protocol.fold_count,
        merged_by_class=merged_by_class,
    )
    note = describe_adoption(summary, result, protocol, model, is_run_outdated(project, run_id))
    model = replace(model, card=replace(model.card, notes=[note, *model.card.notes]))
    # A merged class exists only in the model, and is not added to the project.
    model_only_classes = dict.fromkeys(set(classes) - set(merged_by_class))
    return {
        "model": store_model(project, model, result["title"], author, True, model_only_classes).id,
        "run": run_id,
        "name": method_name,
    }


def _map_classes_to_merged(
    project: Project, summary: ComparisonSummary, current_names: dict[str, str]
) -> dict[str, str]:
    """Map each of the project's classes to the class that it was merged into in the run, or to itself."""
    classes = project.classes.list_names()
    merged_by_class = {
        current_names[old_name]: new_name
        for old_name, new_name in summary["renamed"].items()
        if old_name != new_name and old_name in current_names
    }
    if (
        merged_by_class
        and (positive_class := find_one_vs_rest_class(summary["classes"]))
        and positive_class in current_names
    ):
        return dict(
            zip(
                classes,
                map_to_merged_names(classes, make_one_vs_rest_merges(current_names[positive_class], classes)),
                strict=True,
            )
        )
    return {name: merged_by_class.get(name, name) for name in classes}


def _remap_class_order(recipe: Recipe, run_classes: list[str | None], classes: list[str]) -> Recipe:
    """Convert the class indices in the `order` of a DAG or tree from `run_classes` to `classes`, appending
    new ones.
    """
    if "order" not in (settings := recipe.learner.settings):
        return recipe
    names = dict.fromkeys([*(run_classes[class_index] for class_index in settings["order"]), *classes])
    order = [classes.index(name) for name in names if name in classes]
    return replace(recipe, learner=Part(recipe.learner.name, settings | {"order": order}))
