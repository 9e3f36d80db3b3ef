"""The API functions that add images to a project and read its wells and work list, by project name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from cellqc.core.environment import get_default_author
from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.metadata.feature_csv import is_table
from cellqc.reports.outputs import check_outputs, write_table
from cellqc.services.cultures.today import build_task_rows, build_work_list
from cellqc.services.cultures.well_summaries import (
    build_well_rows,
    get_well_summaries,
    list_outdated_well_images,
    list_well_columns,
    remeasure_images,
)
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.inputs.importing import parse_user_path
from cellqc.services.placement.layouts import apply_layout, read_layout
from cellqc.services.placement.synchronization import delete_batch, get_image_locations
from cellqc.services.projects.templates import create_project_from_template, get_template, is_culture_project
from cellqc.services.workspace import open_project_by_name
from cellqc.services.writes import write_service
from cellqc.storage.project import Project
from cellqc.storage.workspace import Workspace


def add(
    paths: str | Path | Sequence[str | Path],
    project: str | None = None,
    *,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Any]:
    """Add images to a project as one batch: store, place and measure them, and grade them if it has a
    model.

    `paths` are image files, directories or zips. A table among them is applied as a layout, after the
    images. `project` is a project's name, by default that of the last opened one; it is created if it does
    not exist. `progress` is called with a stage's name, the completed count and the total.

    Returns the `project` name, the `batch` id, the number of `images` added, the names of their `plates`,
    the files that were not added as `problems`, and `notes` on any layout.
    """
    resolved_paths = [
        parse_user_path(str(path)) for path in ([paths] if isinstance(paths, str | Path) else paths)
    ]
    author = get_default_author()
    return add_to_project(_get_or_create_project(project, author), resolved_paths, author, progress)


@write_service
def add_to_project(
    project: Project, paths: Sequence[Path], author: str, progress: ProgressCallback = ignore_progress
) -> dict[str, Any]:
    """Add the images in `paths` as one batch, then apply the tables among them. Returns what `add` does."""
    table_paths = [path for path in paths if path.is_file() and is_table(path)]
    batch_id, results = None, []
    if image_paths := [path for path in paths if path not in table_paths]:
        batch_id = create_batch(
            project, ", ".join(path.resolve().name for path in image_paths[:3]), author
        ).id
        classify_batch(project, progress, batch=batch_id, paths=image_paths)
        results = project.results.list_for_batch(batch_id)
    image_ids = sorted({result.image_id for result in results if result.image_id})
    if batch_id and not image_ids:
        delete_batch(project, batch_id, author)
        reason_text = f" {results[0].file}: {results[0].reason}" if results else ""
        raise InvalidParameterError(
            f"No image was found in {', '.join(map(str, image_paths[:3]))}.{reason_text}"
        )
    vessel_keys = {
        location.vessel for location in get_image_locations(project, image_ids).values() if location.vessel
    }
    notes = []
    for path in table_paths:
        layout = read_layout(
            project, path.name, path.read_bytes(), min(vessel_keys) if len(vessel_keys) == 1 else None
        )
        change_id = apply_layout(project, layout, author)
        notes += [
            f"{path.name} {'was applied, and can be undone on Plates' if change_id else 'changes nothing'}."
        ]
        notes += [f"The plate is now called {layout.new_name}."] * layout.is_rename
        notes += layout.notes + [f"The column {heading!r} was not used." for heading in layout.unused_columns]
    plate_names = sorted(
        {location.plate for location in get_image_locations(project, image_ids).values() if location.well}
    )
    problems = [
        f"{result.file}: {result.reason}" for result in results if result.status in ("unreadable", "skipped")
    ]
    summary = {"project": project.name, "batch": batch_id, "images": len(image_ids), "plates": plate_names}
    return summary | {"problems": problems, "notes": notes}


def _get_or_create_project(name: str | None, author: str) -> Project:
    workspace = Workspace()
    # Two scripts that start together must not make the project twice.
    with FileLock(workspace.directory / "new-project.lock"):
        projects, problems = workspace.list_projects()
        if problems or any(name is None or name.strip() == project.name for project in projects):
            return open_project_by_name(name and name.strip())
        return create_project_from_template(get_template("colonies"), author, name or "")


def _open_measured_project(name: str | None, progress: ProgressCallback) -> Project:
    """Open a project, and remeasure any images in wells whose measurements are missing or outdated."""
    project = open_project_by_name(name)
    if is_culture_project(project) and (image_ids := list_outdated_well_images(project)):
        remeasure_images(project, image_ids, get_default_author(), progress)
    return project


def wells(
    project: str | None = None, out: str | Path | None = None, *, progress: ProgressCallback = ignore_progress
) -> list[dict[str, Any]]:
    """Return a row for each well and scan of a project, oldest first. Proportions are fractions from 0 to
    1.

    `project` is a project's name, by default that of the last opened one. `out` is a CSV or xlsx file to
    write the rows to. `progress` reports on the measurement of any images that still need it.
    """
    check_outputs(table=out)
    opened_project = _open_measured_project(project, progress)
    rows = build_well_rows(opened_project, get_well_summaries(opened_project))
    if out:
        write_table(Path(out), rows, list(rows[0]) if rows else list_well_columns(opened_project))
    return rows


def today(project: str | None = None, *, progress: ProgressCallback = ignore_progress) -> dict[str, Any]:
    """Return a project's work list, in which `wells` has a row for each active culture, most urgent first.

    `project` is a project's name, by default that of the last opened one. `progress` reports on the
    measurement of any images that still need it.
    """
    opened_project = _open_measured_project(project, progress)
    today_list = build_work_list(opened_project)
    return {
        "project": opened_project.name,
        "date": today_list.now.date().isoformat(),
        "wells": build_task_rows(today_list),
    }
