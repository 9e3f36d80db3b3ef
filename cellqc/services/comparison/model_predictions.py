"""A saved model's predictions for the rows of a data set, by the unit that the model grades."""

from collections.abc import Sequence

import numpy as np

from cellqc.classification.dataset import Dataset
from cellqc.classification.model import Model
from cellqc.classification.specimen_model import predict_specimens
from cellqc.core.cache import DiskCache
from cellqc.core.progress import ProgressCallback
from cellqc.extraction.cell_maps import load_cell_maps
from cellqc.features.specimen import form_specimens
from cellqc.metrics.calibration import compute_probabilities
from cellqc.registration.mosaic import MosaicLayout


def get_out_of_fold_predictions(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities and the predicted class of each image that the model's card scores."""
    if model.specimen_model:
        logits = model.specimen_model.image_logits
        return compute_probabilities(logits, 1), logits.argmax(axis=1)
    out_of_fold = model.out_of_fold
    return compute_probabilities(out_of_fold.scores, model.inverse_temperature), out_of_fold.predicted


def predict_by_specimen(
    model: Model,
    dataset: Dataset,
    layouts: Sequence[MosaicLayout],
    cache: DiskCache,
    progress: ProgressCallback,
) -> np.ndarray:
    """Return rows × classes probabilities, those of its specimen for each member of `layouts` and 0 elsewhere."""
    assert model.specimen_model
    sources = {
        row: source for layout in layouts for row in layout.members if (source := dataset.rows[row].source)
    }
    cell_maps = load_cell_maps(list(sources.values()), model.recipe, dataset.load_settings, cache, progress)
    cell_map_by_row = dict(zip(sources, cell_maps, strict=True))
    probabilities = np.zeros((len(dataset.rows), len(model.classes)))
    for layout in layouts:
        for specimen in form_specimens(layout, cell_map_by_row):
            classifier = model.specimen_model.get_classifier(specimen.is_lone_field)
            vector = specimen.compute_vector(dataset.features.values)
            scores = predict_specimens(classifier.estimator, vector[None]).scores
            probabilities[list(specimen.layout.members)] = compute_probabilities(
                scores, classifier.inverse_temperature
            )
    return probabilities
