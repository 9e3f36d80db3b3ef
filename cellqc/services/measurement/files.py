"""Measurement of images that are in no project, with export of their masks and segmentations."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from cellqc.anomaly.detector import (
    MAX_FIELD_COUNT,
    AnomalyDetector,
    fit_anomaly_detector,
    get_reference_encoder,
)
from cellqc.core.cache import DiskCache
from cellqc.core.errors import InvalidParameterError, LimitExceededError, WeightsUnavailableError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.encoders.field_tokens import FieldTokens
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.specimens import find_layouts, get_field_features
from cellqc.io.discovery import discover_images
from cellqc.io.region import ObjectMask
from cellqc.io.source import ImageSource, LoadSettings, split_plane_suffix
from cellqc.pipeline.analysis import AnalysisInput, run_measurement
from cellqc.pipeline.measurement import IMAGE_ERRORS, MeasurementConfig, validate_pixel_size
from cellqc.pipeline.measurement_mosaic import MeasuredField, measure_mosaics
from cellqc.pipeline.measurement_result import Measured
from cellqc.registry import DEFAULT_SEGMENTER, TEXTURE_SEGMENTER
from cellqc.reports.outputs import check_outputs, write_png
from cellqc.services.inputs.image_dataset import get_feature_cache


def measure_files(
    paths: Sequence[Path],
    config: MeasurementConfig,
    *,
    pixel_size_um: float | None = None,
    mask_directory: Path | None = None,
    segmentation_directory: Path | None = None,
    stitch: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[Measured]:
    """Yield a result for every input, writing label images to `mask_directory` and
    `segmentation_directory`. With `stitch`, a colony that overlapping fields share is in one result only.
    """
    if pixel_size_um is not None:
        validate_pixel_size(pixel_size_um)
    if segmentation_directory and not config.semantic_segmenter:
        raise InvalidParameterError(
            f"The finder {config.segmenter.name!r} draws no region map. Use the finder {DEFAULT_SEGMENTER!r}."
        )
    for output_directory in filter(None, (mask_directory, segmentation_directory)):
        if any(_resolve_path(output_directory).is_relative_to(_resolve_path(path)) for path in paths):
            raise InvalidParameterError(
                f"Put {output_directory} outside the folder of images, or its pictures would be measured too."
            )
    sources = discover_images(paths, config.load_settings)
    tasks = [
        (
            source,
            mask_directory / name if mask_directory and name else None,
            segmentation_directory / name if segmentation_directory and name else None,
        )
        for source, name in zip(sources, generate_png_names(sources), strict=True)
    ]
    if mask_directory or segmentation_directory:
        input_paths = [path for source in sources for path in (source.path, source.nucleus_path)]
        check_outputs(input_paths, image=[output_path for task in tasks for output_path in task[1:]])
    stitch = stitch and config.object_type == "colonies" and len(sources) > 1
    inputs = [
        AnalysisInput(
            source, on_measured=partial(_process_open_image, config, mask_path, segmentation_path, stitch)
        )
        for source, mask_path, segmentation_path in tasks
    ]
    try:
        results = list(run_measurement(config, inputs, get_feature_cache(), progress))
    except WeightsUnavailableError as error:
        advice = f"Colonies can also be outlined with no download, by the finder {TEXTURE_SEGMENTER}."
        raise WeightsUnavailableError(f"{error} {advice}") from error
    if stitch:
        results = _count_colonies_once(config, sources, results, [task[1] for task in tasks], progress)
    for measured in results:
        yield measured.override_pixel_size(pixel_size_um, "as given") if pixel_size_um else measured


def fit_detector_on_files(
    paths: Sequence[Path], load_settings: LoadSettings, progress: ProgressCallback = ignore_progress
) -> AnomalyDetector:
    """Fit an anomaly detector to the healthy images in `paths`, or to an evenly spaced subset if there are
    many.
    """
    sources = [source for source in discover_images(paths, load_settings) if not source.problem]
    sampled_indices = np.linspace(0, len(sources) - 1, min(len(sources), MAX_FIELD_COUNT)).round().astype(int)
    if sources:
        get_reference_encoder().install(progress=progress)
    load_tokens = partial(_load_tokens, load_settings=load_settings, cache=get_feature_cache())
    tokens = map_parallel(
        load_tokens, [sources[index] for index in sampled_indices], "Reading healthy fields", progress
    )
    return fit_anomaly_detector(filter(None, tokens))


def render_label_image(
    object_masks: Sequence[ObjectMask], shape: tuple[int, int], object_numbers: Sequence[int] = ()
) -> np.ndarray:
    """Return a uint16 image with 0 for the background. `object_numbers` count from 1 by default."""
    object_numbers = object_numbers or range(1, len(object_masks) + 1)
    if (object_count := max(object_numbers, default=0)) > np.iinfo(np.uint16).max:
        raise LimitExceededError(
            f"It has {object_count:,} objects, which is more than a 16-bit mask can number."
        )
    labels = np.zeros(shape, np.uint16)
    for object_number, object_mask in zip(object_numbers, object_masks, strict=True):
        labels[object_mask.box][object_mask.mask] = object_number
    return labels


def _load_tokens(source: ImageSource, load_settings: LoadSettings, cache: DiskCache) -> FieldTokens | None:
    try:
        with CachedImage(source, load_settings, cache) as cached_image:
            return cached_image.get_tokens(get_reference_encoder())
    except IMAGE_ERRORS:
        return None


def _count_colonies_once(
    config: MeasurementConfig,
    sources: Sequence[ImageSource],
    results: Sequence[Measured],
    mask_paths: Sequence[Path | None],
    progress: ProgressCallback,
) -> list[Measured]:
    """Return `results` with each mosaic's colonies assigned to its fields, and renumber their masks to match."""
    cache, counted_results = get_feature_cache(), list(results)
    try:
        layouts = find_layouts(sources, config.load_settings, cache, progress)
    except LimitExceededError as error:
        return [replace(measured, note=f"{measured.note} {error}".strip()) for measured in results]
    fields = {index: MeasuredField(source, None, results[index]) for index, source in enumerate(sources)}
    for mosaic in measure_mosaics(config, layouts, fields, cache, progress):
        for member, shape in zip(mosaic.layout.members, mosaic.layout.field_shapes, strict=True):
            counted_results[member] = mosaic.assign_colonies(member, results[member])
            if mask_path := mask_paths[member]:
                masks = config.get_object_masks(CachedImage(sources[member], config.load_settings, cache))
                numbers_by_index = mosaic.get_object_numbers(member)
                object_numbers = [numbers_by_index.get(index, 0) for index in range(len(masks))]
                write_png(mask_path, render_label_image(masks, shape, object_numbers))
    return counted_results


def _process_open_image(
    config: MeasurementConfig,
    mask_path: Path | None,
    segmentation_path: Path | None,
    stitch: bool,
    image: CachedImage,
    measured: Measured,
) -> None:
    if stitch:
        # Cached while the pixels are decoded and their overlays detected.
        get_field_features(image)
    if mask_path and measured.shape:
        write_png(mask_path, render_label_image(config.get_object_masks(image), measured.shape))
    if segmentation_path and (segmentation := config.get_segmentation(image)):
        write_png(segmentation_path, segmentation.labels)


def _resolve_path(path: Path) -> Path:
    """Resolve symbolic links. Unlike `Path.resolve`, this does not raise on a link loop."""
    return Path(os.path.realpath(path))


def generate_png_names(sources: Sequence[ImageSource]) -> Iterator[str | None]:
    """Yield each source's relative path with a PNG suffix. On a collision, the later keeps its original
    suffix too.
    """
    used_names: set[str] = set()
    for source in sources:
        if source.problem:
            yield None
            continue
        file_name, plane = split_plane_suffix(source.name)
        # A zip member's name may contain "..", which would escape the output directory.
        parts = (
            part for part in file_name.replace("\\", "/").replace(":", "_").split("/") if part.strip(".")
        )
        path = PurePosixPath(*parts)
        name = f"{path.with_suffix('')}{plane and f' [{plane}]'}.png"
        while name.casefold() in used_names:
            name = f"{name.removesuffix('.png')}{path.suffix or '_'}.png"
        used_names.add(name.casefold())
        yield name
