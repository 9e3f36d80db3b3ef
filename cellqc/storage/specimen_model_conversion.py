"""Conversions between a model's specimen classifiers and the documents of `schemas.model_file`."""

from typing import TYPE_CHECKING

from cellqc.classification.specimen_model import (
    CalibratedClassifier,
    SpecimenModel,
    get_texture_kernel,
    predict_specimens,
)
from cellqc.core.errors import IncompatibleModelError
from cellqc.extraction.cell_maps import get_morphology_provenance
from cellqc.features.colony_morphology import MEASUREMENT_NAMES
from cellqc.registry import Recipe
from cellqc.storage.model_conversion import decode_out_of_fold_predictions, encode_out_of_fold_predictions
from cellqc.storage.schemas import model_file as schema

if TYPE_CHECKING:
    from cellqc.estimators.specimen_ridge import TextureKernel


def encode_header(model: SpecimenModel) -> schema.SpecimenModel:
    def encode_classifier(classifier: CalibratedClassifier) -> schema.SpecimenClassifier:
        return {
            "morphology_weight": classifier.estimator.morphology_weight,
            "ridge": classifier.estimator.ridge,
            "sharpness": classifier.inverse_temperature,
            "max_distance": classifier.max_distance,
        }

    return {
        "morphology": get_morphology_provenance(),
        "review_policy": 3,
        "colony": encode_classifier(model.colony_classifier),
        "lone_field": encode_classifier(model.lone_field_classifier),
    }


def encode_arrays(model: SpecimenModel) -> schema.SpecimenModelArrays:
    def encode_classifier(classifier: CalibratedClassifier) -> schema.SpecimenClassifierArrays:
        return {
            "values": classifier.estimator.values,
            "sample_weights": classifier.estimator.sample_weights,
            "coefficients": classifier.estimator.coefficients,
            "field_counts": classifier.field_counts,
            "held_out": encode_out_of_fold_predictions(classifier.out_of_fold),
        }

    return {
        "colony": encode_classifier(model.colony_classifier),
        "lone_field": encode_classifier(model.lone_field_classifier),
        "image_logits": model.image_logits,
    }


def decode_specimen_model(
    header: schema.Header, arrays: schema.Arrays, recipe: Recipe, model_name: str
) -> SpecimenModel | None:
    """Return the specimen model, or None. Raise `ValueError` if its parts are inconsistent."""
    stored, stored_arrays = header["specimen_model"], arrays.get("specimen_model")
    if stored is None and stored_arrays is None:
        return None
    texture_kernel = get_texture_kernel(recipe, header["blocks"])
    if stored is None or stored_arrays is None or texture_kernel is None:
        raise ValueError(
            "The header, the arrays and the recipe disagree on whether the model grades specimens."
        )
    if stored["morphology"] != get_morphology_provenance():
        raise IncompatibleModelError(
            f"{model_name} was made by another version of CellQC, which measured colonies differently. "
            "Use that version, or train the model again."
        )
    class_count = len(header["classes"])
    if stored_arrays["image_logits"].shape != arrays["held_out"]["scores"].shape:
        raise ValueError("image_logits must have the shape of the out-of-fold scores.")
    return SpecimenModel(
        _decode_classifier(stored["colony"], stored_arrays["colony"], texture_kernel, class_count),
        _decode_classifier(stored["lone_field"], stored_arrays["lone_field"], texture_kernel, class_count),
        stored_arrays["image_logits"],
    )


def _decode_classifier(
    stored: schema.SpecimenClassifier,
    arrays: schema.SpecimenClassifierArrays,
    texture_kernel: "TextureKernel",
    class_count: int,
) -> CalibratedClassifier:
    # Deferred, so that the Classify page opens without scikit-learn.
    from cellqc.estimators.specimen_ridge import SpecimenRidge

    estimator = SpecimenRidge(
        texture_kernel,
        arrays["values"],
        arrays["sample_weights"],
        arrays["coefficients"],
        stored["morphology_weight"],
        stored["ridge"],
    )
    out_of_fold = decode_out_of_fold_predictions(arrays["held_out"])
    if (
        estimator.values.shape[1:] != (texture_kernel.column_count + len(MEASUREMENT_NAMES),)
        or predict_specimens(estimator, estimator.values[:1]).scores.shape != (1, class_count)
        or out_of_fold.scores.shape != (len(arrays["field_counts"]), class_count)
    ):
        raise ValueError("The arrays of a specimen classifier have inconsistent shapes.")
    return CalibratedClassifier(
        estimator, out_of_fold, arrays["field_counts"], stored["sharpness"], stored["max_distance"]
    )
