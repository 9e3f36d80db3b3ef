"""Training of a pixel classifier from image and annotation files, without a project."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cellqc.core.errors import InsufficientLabelsError, InvalidParameterError, UnreadableImageError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.cached_image import CachedImage
from cellqc.io.discovery import discover_images
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.reports.outputs import check_outputs
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.segmentation.trainable.annotations import decode_annotations
from cellqc.segmentation.trainable.classes import parse_classes
from cellqc.segmentation.trainable.fitting import fit_pixel_classifier
from cellqc.segmentation.trainable.guidance import (
    CrossValidationScore,
    cross_validate_pixel_classifier,
    infer_roles_from_patches,
)
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap
from cellqc.segmentation.trainable.training_patches import TrainingPatches, sample_training_patches
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.measurement.files import generate_png_names
from cellqc.storage.pixel_classifier_file import save_map


@dataclass(frozen=True)
class PixelTrainingResult:
    """A pixel classifier (`map`), and its out-of-fold `score` if two images share a class.

    `unpainted` lists the classes without annotations, and `unmatched` the annotation files that match no
    image.
    """

    map: PaintedMap
    score: CrossValidationScore | None
    unpainted: tuple[str, ...]
    unmatched: tuple[str, ...]


def train_from_annotation_files(
    paths: str | Path | Sequence[str | Path],
    strokes: str | Path,
    classes: str | Sequence[str] = "ground,colony,differentiated",
    out: str | Path | None = None,
    *,
    loading: LoadSettings = DEFAULT_LOAD_SETTINGS,
    progress: ProgressCallback = ignore_progress,
) -> PixelTrainingResult:
    """Train a pixel classifier, as `cellqc paint` does. The result's `map` is what `measure` takes.

    paths     Image files, directories or zips. Images with no annotation file are skipped.
    strokes   A directory with a label PNG at each image's relative path: 0 is unannotated, and classes start at 1.
    classes   Their names in that order. A name implies its class's role, or states it: "flat=differentiated".
    out       The path to save the classifier to.
    loading   The settings for reading stacks and channels.
    progress  Called with a stage's name, the number done and the total.
    """
    image_paths = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    class_names = classes.split(",") if isinstance(classes, str) else list(classes)
    class_count = len(parse_classes(class_names))
    check_outputs(image_paths, map=out)
    pairs, unmatched_files = _match_annotation_files(discover_images(image_paths, loading), Path(strokes))
    get_pretrained_encoder().install(progress=progress)
    load_patches = partial(_load_training_patches, class_count=class_count, load_settings=loading)
    training_patches = list(map_parallel(load_patches, pairs, "Reading strokes", progress))
    used_labels = {int(label_value) for patches in training_patches for label_value in patches.class_ids} - {
        0
    }
    if not used_labels:
        raise InsufficientLabelsError(
            f"The files in {strokes} hold no strokes on the culture. Paint some, and try again."
        )
    segmentation_classes = parse_classes(
        class_names, infer_roles_from_patches(training_patches, parse_classes(class_names))
    )
    classifier = replace(fit_pixel_classifier(training_patches, segmentation_classes), load_settings=loading)
    if out:
        classifier = replace(classifier, name=Path(out).stem)
        save_map(classifier, out)
    unannotated_classes = tuple(
        segmentation_class.name
        for label_value, segmentation_class in enumerate(segmentation_classes, 1)
        if label_value not in used_labels
    )
    return PixelTrainingResult(
        classifier,
        cross_validate_pixel_classifier(training_patches, segmentation_classes),
        unannotated_classes,
        unmatched_files,
    )


def _match_annotation_files(
    sources: Sequence[ImageSource], annotation_directory: Path
) -> tuple[list[tuple[ImageSource, Path]], tuple[str, ...]]:
    """Return (source, annotation path) pairs, and the names of the unmatched annotation files."""
    if not annotation_directory.is_dir():
        raise InvalidParameterError(f"There is no folder of strokes at {annotation_directory}.")
    resolved_directory = os.path.realpath(annotation_directory)
    sources = [
        source
        for source in sources
        if not Path(os.path.realpath(source.path)).is_relative_to(resolved_directory)
    ]
    # Windows and macOS ignore case in file names, and create hidden sidecar files.
    annotation_paths = {
        path.relative_to(annotation_directory).as_posix().casefold(): path
        for path in sorted(annotation_directory.rglob("*"))
        if path.suffix.lower() == ".png" and not path.name.startswith(".")
    }
    # Include unreadable images, so that their annotations cause an error and are not silently dropped.
    image_sources = [source for source in sources if source.problem != "skipped"]
    png_names = list(generate_png_names([replace(source, problem=None) for source in image_sources]))
    pairs = []
    for source, name in zip(image_sources, png_names, strict=True):
        stem = str(name).casefold().removesuffix(".png")
        # The second is how ilastik names its export.
        candidate_names = f"{stem}.png", f"{stem}_labels.png", f"{source.name.casefold()}.png"
        if matched_name := next(
            (candidate_name for candidate_name in candidate_names if candidate_name in annotation_paths), None
        ):
            pairs.append((source, annotation_paths.pop(matched_name)))
    if not image_sources:
        raise InvalidParameterError("No images were found. They must lie outside the folder of strokes.")
    if not pairs:
        raise InsufficientLabelsError(
            f"No image has a stroke file in {annotation_directory}. The strokes of {image_sources[0].name} would be {png_names[0]} there."
        )
    return pairs, tuple(
        path.relative_to(annotation_directory).as_posix() for path in annotation_paths.values()
    )


def _load_training_patches(
    pair: tuple[ImageSource, Path], class_count: int, load_settings: LoadSettings
) -> TrainingPatches:
    source, annotation_path = pair
    try:
        if source.problem:
            raise UnreadableImageError(source.reason)
        with CachedImage(source, load_settings, get_feature_cache()) as image:
            tokens = image.get_tokens(get_pretrained_encoder())
    except UnreadableImageError as error:
        raise UnreadableImageError(f"{source.name} has strokes, but cannot be read. {error}") from error
    return sample_training_patches(
        tokens,
        decode_annotations(annotation_path.read_bytes(), tokens.shape, class_count, str(annotation_path)),
    )
