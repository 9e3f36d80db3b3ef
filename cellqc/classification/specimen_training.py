"""Extends a trained model so that it grades specimens."""

from dataclasses import replace

import numpy as np

from cellqc.classification.card import SpecimenSummary
from cellqc.classification.confounders import ImageConfounder, find_image_confounders
from cellqc.classification.dataset import Dataset
from cellqc.classification.model import Model
from cellqc.classification.specimen_confounders import check_sampling_confounders
from cellqc.classification.specimen_dataset import SpecimenDataset
from cellqc.classification.specimen_validation import cross_validate_specimens
from cellqc.core.progress import ProgressCallback, ignore_progress


def add_specimen_model(
    model: Model,
    dataset: Dataset,
    specimen_dataset: SpecimenDataset,
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Extend a `model` that was trained on `dataset`. Its card then describes the grades of specimens."""
    validation = cross_validate_specimens(
        dataset, specimen_dataset, model.recipe, model.out_of_fold, progress
    )
    samples = specimen_dataset.specimens
    # A confounder's examples are rows of the model, which holds the labeled rows only.
    model_rows = np.cumsum(dataset.is_labeled) - 1
    scored_rows = np.flatnonzero((dataset.origins == "person") & dataset.is_labeled)
    properties = [
        image_properties
        for image_row in scored_rows
        if (image_properties := dataset.rows[image_row].properties)
    ]
    confounders: list[ImageConfounder] = find_image_confounders(
        properties, model_rows[scored_rows], validation.by_image
    )
    tested_specimens = validation.specimens
    example_rows = [
        next(model_rows[image_row] for image_row in specimen.layout.members if dataset.is_labeled[image_row])
        for specimen in tested_specimens
    ]
    confounder_accuracy, sampling_confounders = check_sampling_confounders(
        tested_specimens,
        np.array(example_rows),
        validation.by_specimen,
        validation.model.lone_field_classifier.out_of_fold,
    )
    summary = SpecimenSummary(
        scores=validation.by_specimen.compute_scores(),
        class_counts={name: int(np.sum(samples.labels == index)) for index, name in enumerate(model.classes)},
        mosaic_count=int(np.sum(samples.field_counts > 1)),
        lone_field_count=int(samples.is_lone_field.sum()),
        confounder_accuracy=confounder_accuracy,
    )
    card = replace(
        model.card,
        scores=validation.by_image.compute_scores(),
        image_confounders=confounders + sampling_confounders,
        specimens=summary,
    )
    return replace(model, card=card, specimen_model=validation.model)
