"""Store, open, import and activate a project's models."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from cellqc.classification.model import Model
from cellqc.core.record_types import ModelActivation, ModelRecord
from cellqc.core.resources import get_dashboard_directory
from cellqc.io.source import LoadSettings
from cellqc.metrics.class_merging import find_one_vs_rest_class, format_rest_class_name
from cellqc.metrics.thresholds import Aims
from cellqc.services.writes import write_service
from cellqc.storage.model_file import MODEL_SUFFIX, load_model, read_load_settings, save_model
from cellqc.storage.project import Project

_SAVED_MODEL_DISPLAY_NAME = "The saved model"
_DECLINED_RECORD_KIND = "declined model"


def list_models(project: Project) -> list[ModelRecord]:
    """Return the saved models, newest first."""
    return project.models.list_all()


def get_active_model(project: Project) -> ModelRecord | None:
    return project.models.get_active()


def list_activations(project: Project) -> list[ModelActivation]:
    """Return the history of which model was made active, newest first."""
    return project.models.list_activations()


def is_graded_by_rule(project: Project) -> bool:
    """Return whether the threshold rule grades new images in place of the active model."""
    return project.rules.get_active() is not None


def get_model_file_name(saved_model: ModelRecord) -> str:
    return saved_model.name + MODEL_SUFFIX


def read_model_file(project: Project, saved_model: ModelRecord) -> bytes:
    return project.get_file_path(saved_model.content_hash).read_bytes()


def get_model_class_names(project: Project, model_id: int | None) -> dict[str, str]:
    """Map a model's own class names to the project's current ones. It is empty for `model_id` None."""
    return {} if model_id is None else project.models.get_current_class_names(model_id)


@lru_cache(maxsize=2)
def _load_model_cached(path: Path) -> Model:
    return load_model(path, _SAVED_MODEL_DISPLAY_NAME)


def open_model(project: Project, saved_model: ModelRecord) -> Model:
    return _load_model_cached(project.get_file_path(saved_model.content_hash))


@lru_cache(maxsize=16)
def _read_load_settings_cached(path: Path) -> LoadSettings:
    return read_load_settings(path, _SAVED_MODEL_DISPLAY_NAME)


def get_model_load_settings(project: Project, saved_model: ModelRecord) -> LoadSettings:
    return _read_load_settings_cached(project.get_file_path(saved_model.content_hash))


@write_service
def store_model(
    project: Project,
    model: Model,
    name: str,
    author: str,
    activate: bool = False,
    class_ids: Mapping[str, int | None] | None = None,
) -> ModelRecord:
    """Save `model` in the project. It becomes active if `activate` is true or no model is active yet.

    `class_ids` maps the model's class names to the project's class ids, where they do not match by name.
    """
    with TemporaryDirectory(dir=project.directory) as directory:
        save_model(model, Path(directory, "model"))
        return _register_model(
            project, Path(directory, "model"), model, name, author, activate, class_ids or {}
        )


@write_service
def import_model(
    project: Project, path: Path, author: str, name: str = "", activate: bool = True
) -> ModelRecord:
    """Import a model file. A file that cannot be loaded is rejected before anything is stored."""
    name = name or path.stem
    return _register_model(project, path, load_model(path, name), name, author, activate, {})


@write_service
def import_uploaded_model(
    project: Project, name: str, file: IO[bytes], author: str, activate: bool = True
) -> ModelRecord:
    with TemporaryDirectory() as directory:
        Path(directory, "model").write_bytes(file.read())
        return import_model(project, Path(directory, "model"), author, Path(name).stem, activate)


@write_service
def rename_model(project: Project, model_id: int, name: str, author: str) -> None:
    project.models.rename(model_id, name)


@write_service
def change_model_targets(
    project: Project, saved_model: ModelRecord, targets: Aims, author: str
) -> ModelRecord:
    """Save and activate a copy of the model with `targets`, so that earlier results still refer to the
    original.

    The critical error is also stored in the project's settings, for later models.
    """
    class_ids = project.models.get_class_ids(saved_model.id)
    critical_class_ids = [class_ids[name] for name in targets.feared or ()]
    if all(critical_class_ids):
        project.update_settings(
            critical_class_ids=critical_class_ids or None, max_critical_error_rate=targets.feared_error
        )
    name = f"{saved_model.name.removesuffix(' (adjusted)')} (adjusted)"
    return store_model(
        project, replace(open_model(project, saved_model), targets=targets), name, author, True, class_ids
    )


def get_model_titles(project: Project) -> dict[int, str]:
    """Return a unique title for each model by id, newest first. Repeated names get a numeric suffix."""
    titles: dict[int, str] = {}
    for saved_model in reversed(project.models.list_all()):
        candidate_titles = (
            f"{saved_model.name} ({copy_number})" if copy_number > 1 else saved_model.name
            for copy_number in count(1)
        )
        titles[saved_model.id] = next(title for title in candidate_titles if title not in titles.values())
    return dict(reversed(titles.items()))


def get_pending_model(project: Project) -> ModelRecord | None:
    """Return the newest model if a user has yet to choose between it and the active one."""
    newest_model = next(iter(project.models.list_all()), None)
    decided_model_ids = {activation.model_id for activation in project.models.list_activations()} | {
        project.records.get_latest_body(_DECLINED_RECORD_KIND)
    }
    return (
        newest_model
        if newest_model and newest_model.id not in decided_model_ids and project.models.get_active()
        else None
    )


@write_service
def decline_model(project: Project, model_id: int, author: str) -> None:
    """Record that the active model is preferred. The declined one stays saved, and can still be activated."""
    project.records.add(_DECLINED_RECORD_KIND, author, model_id)


@write_service
def activate_model(project: Project, model_id: int, author: str) -> None:
    """Make a model grade new images, replacing any active model or rule. This is idempotent."""
    with project.database.transaction():
        if project.rules.get_active():
            project.rules.activate(None, author)
        if (active_model := project.models.get_active()) is None or active_model.id != model_id:
            project.models.activate(model_id, author)


def list_bundled_models() -> list[Path]:
    """Return the model files in the application's `models` directory."""
    return sorted((get_dashboard_directory() / "models").glob(f"*{MODEL_SUFFIX}"))


def _register_model(
    project: Project,
    path: Path,
    model: Model,
    name: str,
    author: str,
    activate: bool,
    class_ids: Mapping[str, int | None],
) -> ModelRecord:
    content_hash = project.store_file(path)
    with project.database.transaction():
        # A class such as "not good" is the complement of another, and has no project class.
        if (positive_class := find_one_vs_rest_class(model.classes)) and not project.classes.find_id(
            format_rest_class_name(positive_class)
        ):
            class_ids = {format_rest_class_name(positive_class): None, **class_ids}
        resolved_class_ids = {
            class_name: class_ids[class_name]
            if class_name in class_ids
            else project.classes.get_or_create_id(class_name)
            for class_name in model.classes
        }
        saved_model = project.models.add(name, content_hash, author, resolved_class_ids)
        if activate:
            activate_model(project, saved_model.id, author)
        elif project.models.get_active() is None:
            project.models.activate(saved_model.id, author)
    return saved_model
