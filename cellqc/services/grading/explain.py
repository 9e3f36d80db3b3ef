"""Explanations of a grade: similar training examples, and a saliency map."""

from dataclasses import dataclass

import numpy as np

from cellqc.classification.model import Model
from cellqc.core.errors import UnusableImageError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.mosaic_features import extract_mosaic_features
from cellqc.io.previews import create_preview
from cellqc.io.region import Region
from cellqc.services.inputs.previews import open_image
from cellqc.services.inputs.project_data import get_stored_source
from cellqc.services.projects.settings import get_segmenter_key
from cellqc.services.specimens.membership import get_mosaic, select_members
from cellqc.storage.project import Project


@dataclass(frozen=True)
class TrainingExample:
    name: str
    label: str
    thumbnail: bytes | None


def find_similar_examples(project: Project, model: Model, sample_id: int) -> list[TrainingExample]:
    sample = project.samples.get(sample_id)
    cached_image = open_image(project, sample.image_id, model.load_settings, get_segmenter_key(model.recipe))
    mosaic_features = None
    if layout := get_mosaic(project, sample.image_id):
        images = project.samples.list_images(layout.members)
        index_by_image = {image.id: index for index, image in enumerate(images)}
        mosaic_features = extract_mosaic_features(
            [get_stored_source(project, image) for image in images],
            [select_members(layout, index_by_image)],
            model.recipe,
            model.load_settings,
            cached_image.cache,
        ).get(index_by_image[sample.image_id])
    try:
        features = cached_image.get_features(
            model.recipe.descriptors, cached_image.source.object_masks, mosaic_features
        )
    except UnusableImageError:
        # The field was graded by a mosaic that it has since left.
        return []
    vector = features.values[max(sample.object_number - 1, 0)]
    return [
        TrainingExample(
            model.examples.names[row], model.classes[model.labels[row]], model.thumbnails.get(row)
        )
        for row in model.find_similar_rows(vector)
    ]


def render_saliency_overlay(
    model: Model, region: Region, grade: str, side: int, progress: ProgressCallback = ignore_progress
) -> np.ndarray | None:
    """Return None if no occlusion changes the prediction, as with a classifier that only counts votes."""
    from cellqc.classification.saliency import compute_saliency_map
    from cellqc.reports.saliency import draw_saliency

    try:
        saliency = compute_saliency_map(model, region, grade, progress)
    except UnusableImageError:
        # The field was graded by its mosaic, and has no colony by itself.
        return None
    return (
        draw_saliency(create_preview(region.image, side, enlarge=True), saliency) if saliency.any() else None
    )
