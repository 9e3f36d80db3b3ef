"""Apply any texture method to any derived images, within any masks.

Each combination is an ensemble *member* with its own feature block, so that it can have its own
classifier. A block is named `descriptor/ensemble/member`, omitting the components that do not apply.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from typing import Any

import cv2
import numpy as np

from cellqc.core.errors import InvalidParameterError, UnusableImageError
from cellqc.features.texture.derived import PREPROCESSINGS
from cellqc.features.texture.histograms import MaskZones, count_bins, normalize_counts
from cellqc.features.texture.splits import REGION_METHODS
from cellqc.io.region import Region
from cellqc.registry.texture import HISTOGRAM_METHOD_TARGETS, VECTOR_METHOD_TARGETS

MIN_SIDE_PX = 3
# Derived images of larger fields are recomputed for each descriptor, since "comb" has 69 of them.
MAX_CACHED_PIXELS = 1_000_000

NamedArrays = Iterable[tuple[str, Any]]
DescriptorOutput = np.ndarray | dict[str, np.ndarray]


def compute_histogram_descriptor(
    region: Region, method: str, images: str = "o", masks: str = "", **settings: Any
) -> DescriptorOutput:
    """Return histograms of the `CodeImages` that `method(image, **settings)` yields."""
    encode = _bind_method(HISTOGRAM_METHOD_TARGETS, method, settings)

    def describe_image(name: str, image: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        build_masks = partial(_build_masks, region, image, masks)
        row_by_mask, mask_zones = (
            region.memoize(("texture masks", masks), build_masks)
            if image is region.image.gray
            else build_masks()
        )
        histograms_by_member = defaultdict(list)
        for code_images in encode(image):
            histograms_by_member[code_images.member].append(
                normalize_counts(count_bins(code_images, mask_zones))
            )
        for member, member_histograms in histograms_by_member.items():
            vectors = np.hstack(member_histograms)
            yield from (
                (_join_names(name, member, mask_name), vectors[row]) for mask_name, row in row_by_mask.items()
            )

    return _compute_blocks(region, describe_image, images, masks)


def compute_vector_descriptor(
    region: Region, method: str, images: str = "o", **settings: Any
) -> DescriptorOutput:
    """Return the output of `method(image, **settings)`: one vector, or a dict of vectors by member."""
    compute_vectors = _bind_method(VECTOR_METHOD_TARGETS, method, settings)

    def describe_image(name: str, image: np.ndarray) -> NamedArrays:
        output = compute_vectors(image)
        vectors = output if isinstance(output, dict) else {"": output}
        return ((_join_names(name, member), vector) for member, vector in vectors.items())

    return _compute_blocks(region, describe_image, images)


def _compute_blocks(
    region: Region,
    describe_image: Callable[[str, np.ndarray], NamedArrays],
    preprocessing: str,
    region_method: str = "",
) -> DescriptorOutput:
    gray = region.image.gray
    if min(gray.shape) < MIN_SIDE_PX:
        raise UnusableImageError(
            f"The image is {gray.shape[1]} × {gray.shape[0]} pixels. "
            f"Texture needs at least {MIN_SIDE_PX} × {MIN_SIDE_PX}."
        )
    derive = _get_option(PREPROCESSINGS, preprocessing, "preprocessing")
    derived_images: NamedArrays = [("", gray)] if preprocessing == "o" else derive(gray)
    if np.prod(region.field.shape) <= MAX_CACHED_PIXELS:
        derived_images = region.memoize(("derived images", preprocessing), partial(list, derived_images))
    ensemble_name = _join_names("" if preprocessing == "o" else preprocessing, region_method)
    blocks = {
        f"{ensemble_name}/{member}" if ensemble_name else member: vector
        for derived_image in derived_images
        for member, vector in describe_image(*derived_image)
    }
    return blocks.get("", blocks)


def _build_masks(
    region: Region, image: np.ndarray, region_method: str
) -> tuple[dict[str, int], MaskZones | None]:
    """Return each mask's row index by name, and the masks. All are limited to the region's object mask."""
    bounding_mask = None
    if region.object_mask is not None and not region.object_mask.mask.all():
        object_pixels = region.object_mask.mask.astype(np.uint8)
        bounding_mask = (
            cv2.resize(object_pixels, image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
        )
    if not region_method:
        return {"": 0}, None if bounding_mask is None else MaskZones.from_splits([], bounding_mask)
    splits = dict(
        split
        for iter_splits in _get_option(REGION_METHODS, region_method, "region method")
        for split in iter_splits(image)
    )
    names = ["whole image", *(f"{side} {name}" for name in splits for side in ("in", "outside"))]
    row_by_mask = {name: row for row, name in enumerate(names) if row or region_method.endswith("+o")}
    return row_by_mask, MaskZones.from_splits(list(splits.values()), bounding_mask)


def _bind_method(
    targets: dict[str, str], method: str, settings: dict[str, Any]
) -> Callable[[np.ndarray], Any]:
    # Settings can come from a model file, which must not name code to run.
    if not isinstance(method, str) or method not in targets:
        raise InvalidParameterError(f"There is no texture method called {method!r}.")
    function = resolve_name(targets[method])
    if unknown := settings.keys() - signature(function).parameters.keys():
        raise InvalidParameterError(
            f"The descriptor {method.partition(':')[2]} has no setting {min(unknown)!r}."
        )
    return partial(function, **settings)


def _get_option(options: dict[str, Any], name: str, kind: str) -> Any:
    if name not in options:
        raise InvalidParameterError(f"There is no {kind} called {name!r}. Choose from: {', '.join(options)}.")
    return options[name]


def _join_names(*names: str) -> str:
    return ", ".join(filter(None, names))
