"""Reading and writing the starter model, and its predictions for a project."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cellqc.classification.starter import DOMAIN_DESCRIPTOR, Standardizer, StarterModel, TrainingDomain
from cellqc.core.errors import IncompatibleModelError
from cellqc.core.filesystem import write_atomically
from cellqc.core.resources import get_dashboard_directory
from cellqc.extraction.cell_maps import get_morphology_provenance
from cellqc.extraction.provenance import build_provenance
from cellqc.features.colony_morphology import MEASUREMENT_NAMES
from cellqc.io.source import LoadSettings
from cellqc.registry import Part
from cellqc.storage.project import Project
from cellqc.storage.schemas import starter as schemas
from cellqc.storage.schemas.document import dump_document, validate_document

STARTER_MODEL_PATH = get_dashboard_directory() / "models" / "starter.json"
_MODEL_SUBJECT, _PREDICTIONS_SUBJECT = "the starter model", "the starter model's predictions"
_DECIMAL_COUNT = 5


def save_starter_model(model: StarterModel, path: Path = STARTER_MODEL_PATH) -> None:
    def round_values(values: Any) -> Any:
        return np.asarray(values, float).round(_DECIMAL_COUNT).tolist()

    rows = round_values(
        np.column_stack([model.standardizer.mean, model.standardizer.std, model.coefficients])
    )
    document: schemas.StarterModel = {
        "format": 1,
        "training_data": model.training_data,
        "provenance": _build_input_provenance(),
        "measurements": {
            name: {"mean": mean, "std": std, "coefficient": coefficient}
            for name, (mean, std, coefficient) in zip(MEASUREMENT_NAMES, rows, strict=True)
        },
        "intercept": round_values(model.intercept),
        "domain": {
            "mean": round_values(model.domain.standardizer.mean),
            "std": round_values(model.domain.standardizer.std),
            "max_distance": round_values(model.domain.max_distance),
        },
    }
    _write_text(path, dump_document(schemas.StarterModel, document, _MODEL_SUBJECT, indent=1))


@cache
def load_starter_model(path: Path = STARTER_MODEL_PATH) -> StarterModel:
    """Raises `IncompatibleModelError` if the model's inputs are now computed differently."""
    document = validate_document(schemas.StarterModel, json.loads(path.read_bytes()), _MODEL_SUBJECT)
    if document["provenance"] != _build_input_provenance():
        raise IncompatibleModelError(
            f"The provenance in {path.name} is outdated. Refit it with python -m benchmarks.starter --save."
        )
    mean, std, coefficients = (
        np.array([document["measurements"][name][key] for name in MEASUREMENT_NAMES])
        for key in ("mean", "std", "coefficient")
    )
    domain = document["domain"]
    return StarterModel(
        standardizer=Standardizer(mean, std),
        coefficients=coefficients,
        intercept=document["intercept"],
        domain=TrainingDomain(
            Standardizer(np.array(domain["mean"]), np.array(domain["std"])), domain["max_distance"]
        ),
        training_data=document["training_data"],
    )


def save_starter_predictions(project: Project, bad_probabilities: Mapping[frozenset[int], float]) -> None:
    """Replace the project's predictions. Each key holds the image ids of one specimen."""
    document: list[schemas.StarterPrediction] = [
        {"image_ids": sorted(image_ids), "bad_probability": probability}
        for image_ids, probability in bad_probabilities.items()
    ]
    _write_text(
        _get_predictions_path(project),
        dump_document(list[schemas.StarterPrediction], document, _PREDICTIONS_SUBJECT),
    )


def load_starter_predictions(project: Project) -> dict[frozenset[int], float]:
    if not (path := _get_predictions_path(project)).exists():
        return {}
    document = validate_document(
        list[schemas.StarterPrediction], json.loads(path.read_bytes()), _PREDICTIONS_SUBJECT
    )
    return {frozenset(entry["image_ids"]): entry["bad_probability"] for entry in document}


def _get_predictions_path(project: Project) -> Path:
    return project.directory / "pool" / "starter.json"


def _build_input_provenance() -> dict[str, Any]:
    # The first step is the loader, whose settings are each project's own.
    texture_steps = build_provenance(LoadSettings(), None, [Part(DOMAIN_DESCRIPTOR)])[1:]
    return json.loads(json.dumps({"morphology": get_morphology_provenance(), "texture": texture_steps}))


def _write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(f"{text}\n", encoding="utf-8")
