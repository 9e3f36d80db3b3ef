"""Demo projects: labeled synthetic images, a model trained on them, and a graded plate."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cellqc.core.environment import get_default_author
from cellqc.core.errors import InvalidParameterError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import Batch
from cellqc.core.resources import get_dashboard_directory
from cellqc.core.timestamps import to_local_time
from cellqc.demo.culture_fields import (
    ANNOTATED_CLOSE_UPS,
    DemoField,
    annotate_close_up,
    annotate_plate,
    assign_cell_lines,
    list_plate_fields,
)
from cellqc.demo.time_course import list_week_field_parameters, record_week_history
from cellqc.demo.tokens import get_demo_title
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.jobs.runner import GRADING_JOB_KINDS
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.grading.threshold_rule import ThresholdRule, activate_rule
from cellqc.services.inputs.importing import import_images
from cellqc.services.jobs import start_job
from cellqc.services.projects.settings import get_load_settings, get_project_targets
from cellqc.services.projects.templates import (
    DemoConfig,
    ProjectTemplate,
    create_project_from_template,
    get_template,
)
from cellqc.services.training.models import store_model
from cellqc.services.training.train import train_project
from cellqc.services.workspace import list_projects, open_project
from cellqc.services.writes import write_service
from cellqc.storage.model_file import load_model
from cellqc.storage.project import Project

DEMO_AUTHOR = "Synthetic demo"
LABELED_DIRECTORY, PLATE_DIRECTORY = "labelled", "plate"
_MODEL_NAME, _PLATE_BATCH_NAME, _WEEK_BATCH_NAME = "Synthetic demo model", "Synthetic plate", "Synthetic week"
_GENERATION_STAGE = "Drawing synthetic images"
# The plate's seeds must differ from those of the training images.
_FIRST_PLATE_SEED = 1000


def make_demo(
    template: str = "colonies", out: str | Path | None = None, *, progress: ProgressCallback = ignore_progress
) -> Project | None:
    """Create a project of synthetic images in the workspace, and return it. Calling it again adds nothing.

    `template` is colonies, rpe, localisation or crystallisation. If `out` is given, it must be a new or
    empty directory, and no project is created: training images are written to its `labelled` subdirectory,
    and images to grade to `plate`.
    """
    project_template = get_template(template)
    if out is None:
        return create_demo_project(project_template, get_default_author(), progress)
    if (directory := Path(out)).exists() and any(directory.iterdir()):
        raise InvalidParameterError(
            f"{out} is not empty. Choose a new folder, to keep synthetic images apart from real ones."
        )
    write_demo_images(project_template.demo, directory, progress)
    return None


@write_service
def create_demo_project(
    template: ProjectTemplate, author: str, progress: ProgressCallback = ignore_progress
) -> Project:
    """Create or complete the template's demo project, in this process."""
    project = get_or_create_demo_project(template, author)
    populate_demo_project(project, progress)
    return project


def get_or_create_demo_project(template: ProjectTemplate, author: str) -> Project:
    """Return the template's demo project, creating an empty one if needed. `populate_demo_project`
    completes it.
    """
    for summary in list_projects().projects:
        if summary.demo_template == template.name:
            return open_project(summary.id)
    nucleus, protein = template.demo.stains or (None, None)
    name = f"{template.title} (synthetic demo)"
    return create_project_from_template(
        template,
        author,
        name,
        synthetic=True,
        recipe=template.demo.recipe,
        nucleus=nucleus,
        protein=protein,
    )


@write_service
def open_demo_project(template: ProjectTemplate, author: str) -> Project:
    """Return the demo project immediately. If it is incomplete, start a job, which the Classify page
    shows.
    """
    project = get_or_create_demo_project(template, author)
    job = project.jobs.get_latest(*GRADING_JOB_KINDS)
    state = job.state if job else "done"
    if not (job and job.active) and (state != "done" or not project.results.list_batches()):
        start_job(project, "demo", author=author)
    return project


def populate_demo_project(project: Project, progress: ProgressCallback = ignore_progress) -> dict[str, Any]:
    """Add the demo's images, model and batches, skipping any that already exist."""
    demo = get_template(project.settings.template).demo
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if demo.has_cultures:
            return _populate_culture_demo(project, demo, directory, progress)
        write_demo_images(demo, directory, progress)
        _add_labels_and_model(project, demo, directory, progress)
        return classify_batch(
            project,
            progress,
            batch=_get_or_create_batch(project, _PLATE_BATCH_NAME).id,
            paths=[directory / PLATE_DIRECTORY],
        )


def run_demo_job(project: Project, progress: ProgressCallback, arguments: dict[str, Any]) -> dict[str, Any]:
    return populate_demo_project(project, progress)


def write_demo_images(
    demo: DemoConfig, directory: Path, progress: ProgressCallback = ignore_progress
) -> None:
    """Write a directory per class under `labelled`, and an image per well under `plate`."""
    # A standard plate has two rows for every three columns, or three for four.
    column_count = int(np.sqrt(1.5 * demo.well_count))
    image_specs = list_labeled_images(demo)
    for well_index, class_name in enumerate(
        np.random.default_rng(0).permutation(np.resize(demo.classes, demo.well_count))
    ):
        row, column = divmod(well_index, column_count)
        image_specs.append(
            (
                f"{PLATE_DIRECTORY}/synthetic_{chr(ord('A') + row)}{column + 1:02}",
                str(class_name),
                _FIRST_PLATE_SEED + well_index,
            )
        )
    _write_images(demo, image_specs, directory, progress)


def list_labeled_images(demo: DemoConfig) -> list[tuple[str, str, int]]:
    """Return the path without suffix, the class name and the seed of each training image."""
    return [
        (
            f"{LABELED_DIRECTORY}/{class_name}/synthetic-{class_index * demo.labeled_per_class + seed + 1:03}",
            class_name,
            seed,
        )
        for class_index, class_name in enumerate(demo.classes)
        for seed in range(demo.labeled_per_class)
    ]


def list_week_fields(today: date) -> list[DemoField]:
    return [DemoField(*parameters) for parameters in list_week_field_parameters(today)]


def _populate_culture_demo(
    project: Project, demo: DemoConfig, directory: Path, progress: ProgressCallback
) -> dict[str, Any]:
    """Populate the colony demo. The plate is graded first, so that results appear early."""
    plate_directory, week_directory = directory / PLATE_DIRECTORY, directory / "week"
    list(
        map_parallel(
            lambda field: field.write_image(plate_directory), list_plate_fields(), _GENERATION_STAGE, progress
        )
    )
    import_images(project, progress, paths=[plate_directory], author=DEMO_AUTHOR, with_labels=False)
    if not any(batch.author == DEMO_AUTHOR for batch in project.results.list_batches()):
        annotated_specs = [
            image_spec for image_spec in list_labeled_images(demo) if image_spec[1:] in ANNOTATED_CLOSE_UPS
        ]
        _write_images(demo, annotated_specs, directory, progress, with_tokens=True)
        import_images(
            project, progress, paths=[directory / LABELED_DIRECTORY], author=DEMO_AUTHOR, with_labels=False
        )
        for stem, grade, seed in annotated_specs:
            annotate_close_up(
                project, f"{stem.removeprefix(f'{LABELED_DIRECTORY}/')}.png", grade, seed, DEMO_AUTHOR
            )
        annotate_plate(project, DEMO_AUTHOR, progress)
        activate_rule(project, ThresholdRule(), DEMO_AUTHOR)
    # The dashboard shows the newest batch, so the plate's batch is created last.
    week_batch, plate_batch = (
        _get_or_create_batch(project, _WEEK_BATCH_NAME),
        _get_or_create_batch(project, _PLATE_BATCH_NAME),
    )
    plate_result = classify_batch(project, progress, batch=plate_batch.id, paths=[plate_directory])
    today = to_local_time(week_batch.created).date()
    list(
        map_parallel(
            lambda field: field.write_image(week_directory),
            list_week_fields(today),
            _GENERATION_STAGE,
            progress,
        )
    )
    classify_batch(project, progress, batch=week_batch.id, paths=[week_directory])
    with project.database.transaction():
        if not project.records.list_by_kind(_WEEK_BATCH_NAME):
            assign_cell_lines(project, DEMO_AUTHOR)
            record_week_history(project, DEMO_AUTHOR, today)
            project.records.add(_WEEK_BATCH_NAME, _WEEK_BATCH_NAME, today.isoformat())
    _write_images(demo, list_labeled_images(demo), directory, progress, with_tokens=True)
    _add_labels_and_model(project, demo, directory, progress)
    return plate_result


def _add_labels_and_model(
    project: Project, demo: DemoConfig, directory: Path, progress: ProgressCallback
) -> None:
    """Import the labeled images, and add a model trained on them."""
    import_images(project, progress, paths=[directory / LABELED_DIRECTORY], author=DEMO_AUTHOR)
    if project.models.get_active():
        return
    if (bundled_model_path := get_dashboard_directory() / "models" / demo.model_file_name).is_file():
        # Use the project's load settings, or else fields that were already measured would be measured again.
        model = replace(
            load_model(bundled_model_path),
            targets=get_project_targets(project),
            load_settings=get_load_settings(project),
        )
        store_model(project, model, _MODEL_NAME, DEMO_AUTHOR)
    else:
        train_project(project, progress, author=DEMO_AUTHOR, name=_MODEL_NAME)


def _get_or_create_batch(project: Project, name: str) -> Batch:
    matching_batches = (
        batch for batch in project.results.list_batches() if (batch.author, batch.name) == (DEMO_AUTHOR, name)
    )
    return next(matching_batches, None) or create_batch(project, name, DEMO_AUTHOR)


def _write_images(
    demo: DemoConfig,
    image_specs: list[tuple[str, str, int]],
    directory: Path,
    progress: ProgressCallback,
    with_tokens: bool = False,
) -> None:
    generate_channels = resolve_name(demo.generator_path)
    suffixes = [f"_{stain}.png" for stain in demo.stains] if demo.stains else [".png"]

    def write_image(image_spec: tuple[str, str, int]) -> None:
        stem, class_name, seed = image_spec
        title = get_demo_title(f"{class_name}-{seed}") if with_tokens else ""
        for suffix, pixels in zip(
            suffixes, generate_channels(class_name, seed, stem.startswith(LABELED_DIRECTORY)), strict=True
        ):
            save_synthetic_image(directory / f"{stem}{suffix}", pixels, title)

    list(map_parallel(write_image, image_specs, _GENERATION_STAGE, progress))
