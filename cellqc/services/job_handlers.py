"""For each kind of job, the call that passes its stored arguments to its service function.

Each handler imports its own service, so that a job's process loads only the libraries that it needs.
"""

from typing import Any

from cellqc.core.progress import ProgressCallback
from cellqc.storage.project import Project
from cellqc.storage.schemas import jobs as schema
from cellqc.storage.schemas.project import Empty


def run_import_job(project: Project, progress: ProgressCallback, arguments: schema.ImportArguments) -> Any:
    from cellqc.services.grading.specimen_results import regrade_outdated_results
    from cellqc.services.inputs.importing import import_images

    summary = import_images(
        project,
        progress,
        paths=arguments["paths"],
        author=arguments["author"],
        table=arguments.get("table"),
        with_labels=arguments.get("with_labels", True),
    )
    # An imported field may have joined a colony that a batch has graded.
    regrade_outdated_results(project, arguments["author"], progress)
    return summary


def run_classification_job(
    project: Project, progress: ProgressCallback, arguments: schema.ClassifyArguments
) -> Any:
    from cellqc.services.grading.classify import classify_batch

    return classify_batch(project, progress, batch=arguments["batch"], paths=arguments["paths"])


def run_regrading_job(
    project: Project, progress: ProgressCallback, arguments: schema.RegradeArguments
) -> Any:
    from cellqc.services.grading.classify import regrade_batch

    return regrade_batch(project, progress, batch=arguments["batch"], earlier=arguments["earlier"])


def run_watch_job(project: Project, progress: ProgressCallback, arguments: schema.WatchArguments) -> None:
    from cellqc.services.grading.watch import run_watch_job

    run_watch_job(project, progress, folder=arguments["folder"], author=arguments["author"])


def run_measurement_job(
    project: Project, progress: ProgressCallback, arguments: schema.MeasureArguments
) -> Any:
    from cellqc.services.measurement.project import measure_images

    return measure_images(
        project, progress, images=arguments.get("images"), identity=arguments.get("identity", "")
    )


def run_annotation_job(
    project: Project, progress: ProgressCallback, arguments: schema.PaintArguments
) -> None:
    from cellqc.services.annotation.jobs import run_annotation_job

    run_annotation_job(project, progress, task=arguments["task"], source=arguments.get("source", ""))


def run_pool_preparation_job(
    project: Project, progress: ProgressCallback, arguments: schema.PoolArguments
) -> Any:
    from cellqc.services.labeling.pool import prepare_pool

    return prepare_pool(project, progress)


def run_labeling_round_job(
    project: Project, progress: ProgressCallback, arguments: schema.RoundArguments
) -> Any:
    from cellqc.services.labeling.rounds import run_round

    return run_round(
        project, progress, author=arguments["author"], method=dict(arguments.get("method") or {})
    )


def run_label_check_job(project: Project, progress: ProgressCallback, arguments: Empty) -> Any:
    from cellqc.services.labeling.label_check import check_project_labels

    return check_project_labels(project, progress)


def run_learning_curves_job(
    project: Project, progress: ProgressCallback, arguments: schema.CurvesArguments
) -> Any:
    from cellqc.services.labeling.learning_curves import compute_project_curves

    return compute_project_curves(
        project, progress, budgets=arguments.get("budgets"), repeats=arguments.get("repeats")
    )


def run_training_job(project: Project, progress: ProgressCallback, arguments: schema.TrainArguments) -> Any:
    from cellqc.services.training.train import train_project

    recipe: Any = arguments.get("recipe")
    return train_project(
        project,
        progress,
        author=arguments["author"],
        name=arguments.get("name", ""),
        recipe=recipe,
        seed=arguments.get("seed", 0),
        with_machine_labels=arguments.get("with_machine_labels", False),
    )


def run_comparison_job(
    project: Project, progress: ProgressCallback, arguments: schema.ComparisonArguments
) -> Any:
    from cellqc.services.comparison.runs import compare_project_methods

    options = {key: value for key, value in arguments.items() if key != "author"}
    return compare_project_methods(project, progress, author=arguments["author"], **options)


def run_model_comparison_job(
    project: Project, progress: ProgressCallback, arguments: schema.ModelComparisonArguments
) -> Any:
    from cellqc.services.comparison.runs import compare_project_models

    return compare_project_models(
        project,
        progress,
        author=arguments["author"],
        model_ids=arguments["models"],
        directory=arguments.get("folder"),
        is_requested=arguments.get("asked", True),
    )


def run_adoption_job(project: Project, progress: ProgressCallback, arguments: schema.AdoptArguments) -> Any:
    from cellqc.services.comparison.runs import adopt_method

    return adopt_method(
        project, progress, run_id=arguments["run"], method_name=arguments["name"], author=arguments["author"]
    )


def run_member_scoring_job(
    project: Project, progress: ProgressCallback, arguments: schema.MembersArguments
) -> None:
    from cellqc.services.comparison.ensembles import score_project_members

    recipe: Any = arguments["recipe"]
    score_project_members(project, progress, recipe=recipe)


def run_separation_job(project: Project, progress: ProgressCallback, arguments: Empty) -> Any:
    from cellqc.services.comparison.separation import compute_grade_separation

    return compute_grade_separation(project, progress)


def run_export_job(project: Project, progress: ProgressCallback, arguments: Empty) -> Any:
    from cellqc.services.projects.transfer import export_to_workspace

    return export_to_workspace(project, progress)
