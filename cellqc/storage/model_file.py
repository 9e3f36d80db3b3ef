"""A model file: one zip of JSON, NumPy arrays and JPEGs. Loading it executes no code from the file."""

import json
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellqc.classification.anomaly_detectors import get_anomaly_provenance, restore_anomaly_detector
from cellqc.classification.model import Model
from cellqc.classification.training import compute_sample_weights, fit_final_estimator
from cellqc.compat import model_format_1, model_format_2
from cellqc.compat.review_policies import REVIEW_POLICIES
from cellqc.core.errors import IncompatibleModelError, InvalidParameterError, LimitExceededError
from cellqc.core.filesystem import ZIP_ERRORS, write_atomically
from cellqc.estimators.capabilities import RestorableClassifier
from cellqc.estimators.factory import build_estimator, fit_estimator
from cellqc.extraction.provenance import build_recipe_provenance, check_provenance_unchanged
from cellqc.extraction.recipes import encode_recipe, resolve_recipe, validate_recipe_limits
from cellqc.features.matrix import FeatureMatrix
from cellqc.io.source import READER_VERSION, LoadSettings, decode_load_settings, encode_load_settings
from cellqc.registry import Part, Recipe
from cellqc.storage import model_conversion as conversion
from cellqc.storage import specimen_model_conversion as specimens
from cellqc.storage.schemas.document import dump_document, validate_document
from cellqc.storage.schemas.model_file import FORMAT, Arrays, Header, is_classifier_state

MODEL_SUFFIX = ".cellqc"
MAX_MODEL_BYTES = 8 * 2**30
_MAX_COMPRESSION_RATIO = 200
_NEWER_FORMAT_MESSAGE = "was made by a newer CellQC. Upgrade CellQC to use it."


class _Upgrade(NamedTuple):
    header: Callable[[dict[str, Any]], dict[str, Any]]
    arrays: Callable[[dict[str, Any]], dict[str, Any]]


# Keyed by input format. To add a format, increment `FORMAT`, change the schema and add a step here.
_UPGRADES = {
    1: _Upgrade(model_format_1.upgrade_header, model_format_1.upgrade_arrays),
    2: _Upgrade(model_format_2.upgrade_header, model_format_2.upgrade_arrays),
}


def save_model(model: Model, path: Path) -> None:
    header = dump_document(Header, _encode_header(model), "the model", indent=1)
    arrays = _flatten_arrays(_encode_arrays(model))
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr("model.json", header, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        for row, jpeg in model.thumbnails.items():
            archive.writestr(f"examples/{row}.jpg", jpeg)


def load_model(path: Path, name: str = "") -> Model:
    """Load the model at `path`. `name` identifies it in error messages."""
    name = name or Path(path).name
    with _open_archive(path, name) as archive:
        return _read_model(archive, name)


def read_load_settings(path: Path, name: str) -> LoadSettings:
    """Return the model's `LoadSettings`, reading only the header."""
    with _open_archive(path, name) as archive:
        return decode_load_settings(_read_header(archive, name)[0]["loading"])


def read_object_segmenter(path: Path, name: str) -> Part | None:
    """Return the segmenter whose objects the model grades, reading only the header."""
    with _open_archive(path, name) as archive:
        return _decode_compatible_recipe(_read_header(archive, name)[0], name).regions


@contextmanager
def _open_archive(path: Path, name: str) -> Iterator[zipfile.ZipFile]:
    if not Path(path).is_file():
        raise IncompatibleModelError(f"There is no model file at {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            uncompressed_bytes = sum(member.file_size for member in archive.infolist())
            if uncompressed_bytes > min(MAX_MODEL_BYTES, _MAX_COMPRESSION_RATIO * Path(path).stat().st_size):
                raise IncompatibleModelError(
                    f"{name} unpacks to {uncompressed_bytes / 2**20:,.0f} MB, more than a model can hold."
                )
            yield archive
    except LimitExceededError as error:
        raise IncompatibleModelError(f"{name} cannot be used. {error}") from error
    except InvalidParameterError as error:
        raise IncompatibleModelError(f"{name} uses a method that this CellQC lacks. {error}") from error
    except (*ZIP_ERRORS, OSError, MemoryError) as error:
        raise IncompatibleModelError(
            f"{name} is not a CellQC model, or is damaged or cut short. Copy or export it again."
        ) from error


def _encode_header(model: Model) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "identity": build_recipe_provenance(model.recipe, model.load_settings),
        "blocks": model.features.blocks,
        "recipe": encode_recipe(model.recipe),
        "loading": encode_load_settings(model.load_settings),
        "classes": model.classes,
        "columns": model.columns,
        "synthetic": model.synthetic,
        "aims": conversion.encode_aims(model.targets),
        "sharpness": model.inverse_temperature,
        "guards": conversion.encode_quality_thresholds(model.quality_thresholds),
        "card": conversion.encode_card(model.card),
        "examples": conversion.encode_examples(model.examples),
        "shortcuts_allowed": model.confounders_allowed,
        "review_policy": model.review_policy_type.version,
        "areas": get_anomaly_provenance() if model.anomaly_detectors else None,
        "specimen_model": specimens.encode_header(model.specimen_model) if model.specimen_model else None,
    }


def _encode_arrays(model: Model) -> Arrays:
    arrays: dict[str, Any] = {
        "values": model.features.values,
        "labels": model.labels,
        "groups": model.groups,
        "held_out": conversion.encode_out_of_fold_predictions(model.out_of_fold),
    }
    if model.pool_predictions:
        arrays["pool"] = conversion.encode_predictions(model.pool_predictions)
    arrays["normals"] = {
        str(index): detector.to_arrays() for index, detector in model.anomaly_detectors.items()
    }
    if isinstance(classifier := _get_classifier(model.estimator, model.recipe), RestorableClassifier):
        arrays["state"] = classifier.get_fitted_state()
    if model.specimen_model:
        arrays["specimen_model"] = specimens.encode_arrays(model.specimen_model)
    return _validate_arrays(arrays)


def _validate_arrays(arrays: dict[str, Any]) -> Arrays:
    if "state" in arrays and not is_classifier_state(arrays["state"]):
        raise ValueError(f"No classifier stores the state arrays {sorted(arrays['state'])}.")
    return validate_document(Arrays, arrays, "the model's arrays")


def _flatten_arrays(arrays: Mapping[str, Any], prefix: str = "") -> dict[str, np.ndarray]:
    flat_arrays: dict[str, np.ndarray] = {}
    for key, value in arrays.items():
        flat_arrays |= (
            _flatten_arrays(value, f"{prefix}{key}/") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat_arrays


def _read_header(archive: zipfile.ZipFile, name: str) -> tuple[Header, list[_Upgrade]]:
    """Return the header in the current format, and the upgrade steps that were applied."""
    stored = json.loads(archive.read("model.json"))
    if stored["format"] > FORMAT:
        raise IncompatibleModelError(f"{name} {_NEWER_FORMAT_MESSAGE}")
    upgrades = [_UPGRADES[file_format] for file_format in range(stored["format"], FORMAT)]
    for upgrade in upgrades:
        stored = upgrade.header(stored)
    if stored["loading"]["reading"] > READER_VERSION:
        raise IncompatibleModelError(f"{name} {_NEWER_FORMAT_MESSAGE}")
    return validate_document(Header, stored, "model.json"), upgrades


def _read_arrays(archive: zipfile.ZipFile, upgrades: list[_Upgrade]) -> Arrays:
    arrays: dict[str, Any] = {}
    for member in archive.namelist():
        if member.endswith(".npy"):
            *directories, key = member.removesuffix(".npy").split("/")
            parent = arrays
            for directory in directories:
                if not isinstance(parent := parent.setdefault(directory, {}), dict):
                    raise ValueError(f"{directory} is both an array and a directory.")
            with archive.open(member) as file:
                parent[key] = np.lib.format.read_array(file, allow_pickle=False)
    for upgrade in upgrades:
        arrays = upgrade.arrays(arrays)
    return _validate_arrays(arrays)


def _decode_compatible_recipe(header: Header, name: str) -> Recipe:
    """Return the recipe. Raise `IncompatibleModelError` if the model would no longer grade as it did."""
    recipe = resolve_recipe(dict(header["recipe"]))
    validate_recipe_limits(recipe)
    stored_provenance = [dict(step) for step in header["identity"]]
    check_provenance_unchanged(stored_provenance, recipe, decode_load_settings(header["loading"]), name)
    if header["areas"] and header["areas"] != get_anomaly_provenance():
        raise IncompatibleModelError(
            f"{name} was made by another version of CellQC, which looked for unusual areas differently. "
            "Use that version, or train the model again."
        )
    return recipe


def _get_classifier(estimator: Any, recipe: Recipe) -> Any:
    return estimator[-1] if recipe.steps else estimator


def _restore_estimator(recipe: Recipe, features: FeatureMatrix, header: Header, arrays: Arrays) -> Any:
    labels, groups = arrays["labels"], arrays["groups"]
    origins, seed = header["examples"]["origins"], header["card"]["seed"]
    if "state" not in arrays:
        return fit_final_estimator(recipe, features, labels, groups, origins, seed)
    estimator, values = build_estimator(recipe, features.blocks, seed), features.values
    if not isinstance(classifier := _get_classifier(estimator, recipe), RestorableClassifier):
        raise ValueError(f"The classifier {recipe.learner.name!r} stores no state.")
    if recipe.steps:
        values = fit_estimator(
            estimator[:-1], values, labels, groups, compute_sample_weights(origins)
        ).transform(values)
    classifier.restore(values, labels, arrays["state"])
    return estimator


def _read_model(archive: zipfile.ZipFile, name: str) -> Model:
    header, upgrades = _read_header(archive, name)
    recipe = _decode_compatible_recipe(header, name)
    arrays = _read_arrays(archive, upgrades)
    features = FeatureMatrix(arrays["values"], header["blocks"])
    examples = conversion.decode_examples(header["examples"])
    row_aligned_arrays = (
        arrays["labels"],
        arrays["groups"],
        examples.names,
        examples.fingerprints,
        examples.origins,
    )
    column_count = sum(width for _, width in header["blocks"])
    if {features.values.shape} != {(len(column), column_count) for column in row_aligned_arrays}:
        raise ValueError("The shape of `values` does not match the per-row arrays and `blocks`.")
    if bool(header["areas"]) != ("normals" in arrays):
        raise ValueError("The header and the arrays disagree on whether the model has anomaly detectors.")
    model = Model(
        recipe=recipe,
        load_settings=decode_load_settings(header["loading"]),
        classes=header["classes"],
        columns=header["columns"],
        synthetic=header["synthetic"],
        targets=conversion.decode_aims(header["aims"]),
        inverse_temperature=header["sharpness"],
        review_policy_type=REVIEW_POLICIES[header["review_policy"]],
        quality_thresholds=conversion.decode_quality_thresholds(header["guards"]),
        card=conversion.decode_card(header["card"]),
        examples=examples,
        features=features,
        labels=arrays["labels"],
        groups=arrays["groups"],
        out_of_fold=conversion.decode_out_of_fold_predictions(arrays["held_out"]),
        estimator=_restore_estimator(recipe, features, header, arrays),
        thumbnails={
            int(Path(member).stem): archive.read(member)
            for member in archive.namelist()
            if member.startswith("examples/") and member.endswith(".jpg")
        },
        pool_predictions=conversion.decode_predictions(arrays["pool"]) if "pool" in arrays else None,
        anomaly_detectors={
            int(index): restore_anomaly_detector(detector_arrays)
            for index, detector_arrays in arrays.get("normals", {}).items()
        },
        confounders_allowed=header["shortcuts_allowed"],
        specimen_model=specimens.decode_specimen_model(header, arrays, recipe, name),
    )
    # Grade one row, so that inconsistent parts fail on loading and not during a batch.
    model.grade_vectors([name], features.values[:1])
    return model
