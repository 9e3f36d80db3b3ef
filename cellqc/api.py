"""The Python API. The commands call these functions, so both give the same results.

Several functions share these parameters.

paths     An image file, a folder or a zip, or a list of them.
data      Labelled images (a folder or a zip), or a CSV of features with a `label` column.
loading   A `LoadSettings`: which channels are read, and how a depth stack becomes one image.
project   The name of a project in the dashboard. None is the one that was opened last.
progress  A function that is called with the stage's name, the count done and the total.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cellqc import registry
from cellqc.classification.model import Model
from cellqc.core.environment import get_default_author
from cellqc.core.errors import CellQCError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.evaluation import evaluate as evaluation
from cellqc.extraction.extractor import PROPERTIES_ONLY_RECIPE, iter_extracted_features
from cellqc.extraction.recipes import resolve_recipe
from cellqc.io.discovery import discover_images
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS
from cellqc.io.source import LoadSettings
from cellqc.metrics.thresholds import Aims
from cellqc.pipeline.config import MeasurementSettings, build_measurement_config
from cellqc.pipeline.measurement_result import Measured
from cellqc.registry import Part, Recipe
from cellqc.reports.outputs import check_outputs
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap
from cellqc.services import workspace as projects
from cellqc.services.grading.classify import classify_paths
from cellqc.services.inputs.image_dataset import get_feature_cache, open_image_dataset
from cellqc.services.inputs.specimens import find_specimens
from cellqc.services.measurement.files import fit_detector_on_files, measure_files
from cellqc.services.training.train import train_on_images
from cellqc.storage import archive, model_file, pixel_classifier_file
from cellqc.storage.pixel_classifier_file import load_map

PathArgument = str | Path
PathArguments = PathArgument | Sequence[PathArgument]

# These import libraries that grading does not need, so each is imported on first use.
_LAZY_IMPORTS = {
    "compare": "cellqc.services.comparison.files:compare",
    "export_comparison": "cellqc.services.comparison.files:export",
    "curves": "cellqc.services.labeling.learning_curves:compute_curves_from_files",
    "audit": "cellqc.services.labeling.label_check:check_labels",
    "rank": "cellqc.services.comparison.rank:rank",
    "inspect": "cellqc.io.inspection:inspect_file",
    "install_encoder": "cellqc.services.encoder:install_encoder",
    "stitch": "cellqc.services.stitching.files:stitch_files",
    "paint": "cellqc.services.annotation.files:train_from_annotation_files",
    "demo": "cellqc.demo.projects:make_demo",
    "add": "cellqc.services.cultures.entry_points:add",
    "wells": "cellqc.services.cultures.entry_points:wells",
    "today": "cellqc.services.cultures.entry_points:today",
    "watch": "cellqc.services.grading.watch:watch_directory",
}
__all__ = ["Aims", "CellQCError", "LoadSettings", "Measured", "Model", "PaintedMap", "Part", "Recipe"]
__all__ += ["load_map", "load_model", "save_map", "save_model", "export_project", "restore_project"]
__all__ += ["batch_report", "classify", "evaluate", "features", "measure", "measure_fields", "recipes"]
__all__ += ["report", "train"]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_LAZY_IMPORTS[name])


def _resolve_recipe(recipe: str | Recipe, find: str | None) -> Recipe:
    resolved_recipe = resolve_recipe(recipe)
    return (
        replace(resolved_recipe, regions=Part(registry.get_entry("finder", find).name))
        if find
        else resolved_recipe
    )


def _to_paths(paths: PathArguments) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]


def _resolve_model(model: Model | PathArgument) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def train(
    data: PathArgument,
    recipe: str | Recipe = "default",
    *,
    labels: PathArgument | None = None,
    groups: str = "auto",
    find: str | None = None,
    loading: LoadSettings = DEFAULT_LOAD_SETTINGS,
    aims: Aims | None = None,
    allow_shortcuts: bool = False,
    folds: int = 5,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Train a model, with its card, from labelled images or a table of features.

    recipe  A `Recipe`, or the name of one that `recipes` lists.
    labels  A CSV or xlsx table of file names and labels. Without it, they come from folders or names.
    groups  Which images are held out together: auto, none, line, plate, or a regular expression.
    find    A finder, such as colonies or cells, whose objects are graded in place of whole fields.
    aims    How accurate an automatic grade must be. Whatever falls short goes to review.
    folds   The number of cross-validation folds behind the card.
    seed    Fixes every random choice.

    If the images' size, brightness or burnt-in marks tell the classes apart about as well as the model does,
    it sends everything to review. `allow_shortcuts` confirms that the difference is meant.
    """
    resolved_recipe, image_dataset = (
        _resolve_recipe(recipe, find),
        open_image_dataset(data, labels, groups, loading),
    )
    return train_on_images(
        image_dataset,
        resolved_recipe,
        seed=seed,
        fold_count=folds,
        targets=aims,
        confounders_allowed=allow_shortcuts,
        progress=progress,
    )


def evaluate(
    data: PathArgument,
    recipe: str | Recipe = "default",
    *,
    labels: PathArgument | None = None,
    groups: str = "auto",
    find: str | None = None,
    loading: LoadSettings = DEFAULT_LOAD_SETTINGS,
    folds: int = 5,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Any]:
    """Score a recipe by cross-validation, as `cellqc evaluate --json` does.

    `recipe`, `labels`, `groups`, `find`, `folds` and `seed` mean what they do in `train`.
    """
    resolved_recipe, image_dataset = (
        _resolve_recipe(recipe, find),
        open_image_dataset(data, labels, groups, loading),
    )
    dataset, specimens = find_specimens(
        image_dataset.build_dataset(resolved_recipe, progress), resolved_recipe, image_dataset.cache, progress
    )
    return evaluation.evaluate_recipe(dataset, resolved_recipe, folds, seed, progress, specimens)


def save_model(model: Model, path: PathArgument) -> None:
    """Write `model` to the file `path`, which may replace only another model."""
    check_outputs(model=path)
    model_file.save_model(model, Path(path))


def load_model(path: PathArgument) -> Model:
    """Open the model file at `path`."""
    return model_file.load_model(Path(path))


def save_map(painted: PaintedMap, path: PathArgument) -> None:
    """Write the `painted` map to the file `path`, which may replace only another map."""
    check_outputs(map=path)
    pixel_classifier_file.save_map(painted, path)


def classify(
    model: Model | PathArgument, paths: PathArguments, progress: ProgressCallback = ignore_progress
) -> list[dict[str, Any]]:
    """Grade images with `model`, or the model in that file. Returns the rows that `cellqc classify` writes."""
    return list(classify_paths(_resolve_model(model), _to_paths(paths), progress))


def features(
    paths: PathArguments,
    descriptor: str,
    *,
    find: str | None = None,
    loading: LoadSettings = DEFAULT_LOAD_SETTINGS,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[dict[str, Any]]:
    """Describe images. Yields a row for each, and an image with no features has a `reason`.

    descriptor  The name of a descriptor that `recipes` lists.
    find        A finder, such as colonies or cells. Each object that it finds then gets a row.
    """
    recipe = _resolve_recipe(
        replace(
            PROPERTIES_ONLY_RECIPE, descriptors=(Part(registry.get_entry("descriptor", descriptor).name),)
        ),
        find,
    )
    sources = discover_images(_to_paths(paths), loading)
    for extraction in iter_extracted_features(sources, recipe, loading, get_feature_cache(), progress):
        if extraction.features is None:
            yield {"file": extraction.source.name, "reason": extraction.source.reason}
            continue
        columns = [
            f"{name}_{index}" for name, width in extraction.features.blocks for index in range(1, width + 1)
        ]
        for object_number, vector in enumerate(extraction.features.values, 1):
            object_column = {"region": object_number} if find else {}
            yield {"file": extraction.source.name, **object_column, **dict(zip(columns, vector, strict=True))}


def measure_fields(
    paths: PathArguments,
    find: str = "colonies",
    *,
    map: PaintedMap | PathArgument | None = None,
    normal: PathArguments | None = None,
    masks: PathArgument | None = None,
    regions: PathArgument | None = None,
    pixel_size_um: float | None = None,
    sensitivity: float | None = None,
    smallest: float | None = None,
    stitch: bool = True,
    loading: LoadSettings = DEFAULT_LOAD_SETTINGS,
    progress: ProgressCallback = ignore_progress,
) -> list[Measured]:
    """Measure images. Each input's `field_row()` and `object_rows()` are the rows that `cellqc measure` writes.

    find           What to outline: colonies (by the region map), texture-colonies, kavitha-threshold,
                   nuclei or cells.
    map            A painted map, or its file, in place of the built-in one. It gives `differentiated`.
    normal         Images of healthy fields. Whatever is unlike them gives `unusual`.
    masks          A folder for a 16-bit PNG of each image, whose values number its objects.
    regions        A folder for a PNG of each image, whose values number the map's classes from 1.
    pixel_size_um  Micrometres per pixel. It overrules the size in the files.
    sensitivity    From -1 to 1. A higher value takes in fainter cells.
    smallest       The least width of a colony, in pixels.
    stitch         Whether a colony that overlapping fields share is counted and measured once.
    """
    segmenter_settings = {"sensitivity": sensitivity, "smallest": smallest}
    segmenter = Part(find, {name: value for name, value in segmenter_settings.items() if value is not None})
    pixel_classifier = load_map(map) if isinstance(map, str | Path) else map
    # A pixel classifier stores the channel and slice settings that it was trained with.
    loading = (
        pixel_classifier.load_settings if pixel_classifier and loading == DEFAULT_LOAD_SETTINGS else loading
    )
    settings = MeasurementSettings(explicit_segmenter=segmenter, pixel_classifier=pixel_classifier)
    config = build_measurement_config(None, loading, settings)
    if normal:
        config = replace(config, anomaly_detector=fit_detector_on_files(_to_paths(normal), loading, progress))
    return list(
        measure_files(
            _to_paths(paths),
            config,
            pixel_size_um=pixel_size_um,
            mask_directory=Path(masks) if masks else None,
            segmentation_directory=Path(regions) if regions else None,
            stitch=stitch,
            progress=progress,
        )
    )


def measure(paths: PathArguments, find: str = "colonies", **options: Any) -> list[dict[str, Any]]:
    """Measure images, and return a row for each colony, nucleus or cell.

    `find` and the `options` are those of `measure_fields`.
    """
    return [row for field in measure_fields(paths, find, **options) for row in field.object_rows()]


def report(
    paths: PathArguments, model: PathArgument | None = None, progress: ProgressCallback = ignore_progress
) -> str:
    """Write the HTML report on images that are in no project.

    model  A model file that grades them. Without one, they are only measured.
    """
    from cellqc.services.reporting.batch_report import render_files_report

    return render_files_report(_to_paths(paths), Path(model) if model else None, progress)


def batch_report(
    project: str | None = None, batch: int | None = None, progress: ProgressCallback = ignore_progress
) -> str:
    """Write the HTML report on a project's batch.

    batch  The batch's number on the Classify page. None is the newest.
    """
    from cellqc.services.reporting import batch_report as reports

    opened_project = projects.open_project_by_name(project)
    selected_batch = reports.get_batch_or_latest(opened_project, batch)
    reports.measure_batch(opened_project, selected_batch, get_default_author(), progress)
    return reports.render_batch_report(opened_project, selected_batch)


def export_project(
    out: PathArgument, project: str | None = None, progress: ProgressCallback = ignore_progress
) -> str:
    """Save a whole project as the file `out`, and return the project's name."""
    check_outputs(project=out)
    opened_project = projects.open_project_by_name(project)
    archive.export_project(opened_project, Path(out), progress)
    return opened_project.name


def restore_project(file: PathArgument, progress: ProgressCallback = ignore_progress) -> str:
    """Add the exported project in `file` to this computer's workspace, and return its name there."""
    return projects.restore_project(Path(file), get_default_author(), progress).name


def recipes() -> dict[str, dict[str, str]]:
    """List the recipes, descriptors, finders and suites: for each kind, every name with its title."""
    entries_by_kind: dict[str, dict[str, Any]] = {
        "recipes": registry.get_recipes(),
        "descriptors": registry.get_entries("descriptor"),
        "finders": registry.get_entries("finder"),
        "suites": registry.get_entries("suite"),
    }
    return {
        kind: {name: entry.title for name, entry in entries.items()}
        for kind, entries in entries_by_kind.items()
    }
