"""Conversions between the parts of a model and the documents of `schemas.model_file`."""

from cellqc.classification.card import ModelCard, SpecimenSummary
from cellqc.classification.confounders import ImageConfounder, MetadataConfounder
from cellqc.classification.cross_validation import OutOfFoldPredictions
from cellqc.classification.input_quality import InputQualityThresholds
from cellqc.classification.model import TrainingExamples
from cellqc.classification.predictions import Predictions
from cellqc.metrics.classification import ClassificationScores
from cellqc.metrics.thresholds import Aims
from cellqc.storage.schemas import model_file as schema


def encode_aims(aims: Aims) -> schema.Aims:
    return {
        "accuracy": aims.accuracy,
        "class_error": aims.class_error,
        "feared": aims.feared,
        "feared_error": aims.feared_error,
    }


def decode_aims(stored: schema.Aims) -> Aims:
    return Aims(
        accuracy=stored["accuracy"],
        class_error=stored["class_error"],
        feared=stored["feared"],
        feared_error=stored["feared_error"],
    )


def encode_quality_thresholds(thresholds: InputQualityThresholds) -> schema.InputQualityThresholds:
    return {
        "farthest": thresholds.max_distance,
        "least_contrast": thresholds.min_contrast,
        "least_structure": thresholds.min_structure,
        "most_saturated": thresholds.max_saturated_fraction,
        "least_focus": thresholds.min_focus,
        "pixel_sizes_um": thresholds.pixel_sizes_um,
    }


def decode_quality_thresholds(stored: schema.InputQualityThresholds) -> InputQualityThresholds:
    return InputQualityThresholds(
        max_distance=stored["farthest"],
        min_contrast=stored["least_contrast"],
        min_structure=stored["least_structure"],
        max_saturated_fraction=stored["most_saturated"],
        min_focus=stored["least_focus"],
        pixel_sizes_um=stored["pixel_sizes_um"],
    )


def encode_scores(scores: ClassificationScores) -> schema.Scores:
    return {
        "accuracy": scores.accuracy,
        "accuracy_interval": scores.accuracy_interval,
        "balanced_accuracy": scores.balanced_accuracy,
        "auc": scores.auc,
        "tpr": scores.tpr,
        "tpr_intervals": scores.tpr_intervals,
        "confusion": scores.confusion,
        "baseline": scores.baseline,
    }


def decode_scores(stored: schema.Scores) -> ClassificationScores:
    return ClassificationScores(
        accuracy=stored["accuracy"],
        accuracy_interval=stored["accuracy_interval"],
        balanced_accuracy=stored["balanced_accuracy"],
        auc=stored["auc"],
        tpr=stored["tpr"],
        tpr_intervals=stored["tpr_intervals"],
        confusion=stored["confusion"],
        baseline=stored["baseline"],
    )


def encode_image_confounder(confounder: ImageConfounder) -> schema.ImageConfounder:
    return {
        "nuisance": confounder.kind,
        "accuracy": confounder.accuracy,
        "model_accuracy": confounder.model_accuracy,
        "typical": confounder.class_medians,
        "examples": confounder.example_rows,
    }


def decode_image_confounder(stored: schema.ImageConfounder) -> ImageConfounder:
    return ImageConfounder(
        kind=stored["nuisance"],
        accuracy=stored["accuracy"],
        model_accuracy=stored["model_accuracy"],
        class_medians=stored["typical"],
        example_rows=stored["examples"],
    )


def encode_metadata_confounder(confounder: MetadataConfounder) -> schema.MetadataConfounder:
    return {"name": confounder.class_name, "detail": confounder.metadata_key, "value": confounder.value}


def decode_metadata_confounder(stored: schema.MetadataConfounder) -> MetadataConfounder:
    return MetadataConfounder(class_name=stored["name"], metadata_key=stored["detail"], value=stored["value"])


def encode_specimen_summary(summary: SpecimenSummary) -> schema.SpecimenSummary:
    return {
        "scores": encode_scores(summary.scores),
        "counts": summary.class_counts,
        "mosaic_count": summary.mosaic_count,
        "lone_field_count": summary.lone_field_count,
        "nuisance_accuracy": summary.confounder_accuracy,
    }


def decode_specimen_summary(stored: schema.SpecimenSummary) -> SpecimenSummary:
    return SpecimenSummary(
        scores=decode_scores(stored["scores"]),
        class_counts=stored["counts"],
        mosaic_count=stored["mosaic_count"],
        lone_field_count=stored["lone_field_count"],
        confounder_accuracy=stored["nuisance_accuracy"],
    )


def encode_card(card: ModelCard) -> schema.ModelCard:
    return {
        "scores": encode_scores(card.scores),
        "folds": card.fold_count,
        "seed": card.seed,
        "counts": card.class_counts,
        "machine_labels": card.machine_label_count,
        "groups": card.group_count,
        "grouping": card.grouping,
        "notes": card.notes,
        "created": card.created,
        "shortcuts": [encode_image_confounder(confounder) for confounder in card.image_confounders],
        "coincidences": [encode_metadata_confounder(confounder) for confounder in card.metadata_confounders],
        "specimens": encode_specimen_summary(card.specimens) if card.specimens else None,
        "input_failure_rate": card.input_failure_rate,
    }


def decode_card(stored: schema.ModelCard) -> ModelCard:
    return ModelCard(
        scores=decode_scores(stored["scores"]),
        fold_count=stored["folds"],
        seed=stored["seed"],
        class_counts=stored["counts"],
        machine_label_count=stored["machine_labels"],
        group_count=stored["groups"],
        grouping=stored["grouping"],
        notes=stored["notes"],
        created=stored["created"],
        image_confounders=[decode_image_confounder(confounder) for confounder in stored["shortcuts"]],
        metadata_confounders=[
            decode_metadata_confounder(confounder) for confounder in stored["coincidences"]
        ],
        specimens=decode_specimen_summary(stored["specimens"]) if stored["specimens"] else None,
        input_failure_rate=stored["input_failure_rate"],
    )


def encode_examples(examples: TrainingExamples) -> schema.TrainingExamples:
    return {"names": examples.names, "fingerprints": examples.fingerprints, "origins": examples.origins}


def decode_examples(stored: schema.TrainingExamples) -> TrainingExamples:
    return TrainingExamples(
        names=stored["names"], fingerprints=stored["fingerprints"], origins=stored["origins"]
    )


def encode_predictions(predictions: Predictions) -> schema.Predictions:
    return {
        "scores": predictions.scores,
        "predicted": predictions.predicted,
        "distances": predictions.distances,
        "remoteness": predictions.relative_distances,
    }


def decode_predictions(stored: schema.Predictions) -> Predictions:
    return Predictions(
        scores=stored["scores"],
        predicted=stored["predicted"],
        distances=stored["distances"],
        relative_distances=stored["remoteness"],
    )


def encode_out_of_fold_predictions(predictions: OutOfFoldPredictions) -> schema.OutOfFoldPredictions:
    return {
        "scores": predictions.scores,
        "predicted": predictions.predicted,
        "distances": predictions.distances,
        "remoteness": predictions.relative_distances,
        "truth": predictions.y_true,
        "groups": predictions.groups,
        "folds": predictions.folds,
        "checks": predictions.is_random_check,
    }


def decode_out_of_fold_predictions(stored: schema.OutOfFoldPredictions) -> OutOfFoldPredictions:
    return OutOfFoldPredictions(
        scores=stored["scores"],
        predicted=stored["predicted"],
        distances=stored["distances"],
        relative_distances=stored["remoteness"],
        y_true=stored["truth"],
        groups=stored["groups"],
        folds=stored["folds"],
        is_random_check=stored["checks"],
    )
