"""Verified translations between pairs of fields. Each depends on its two images alone."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import isclose
from typing import Literal

import numpy as np
from joblib import parallel_config

from cellqc.core.errors import LimitExceededError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.registration.candidates import find_candidates
from cellqc.registration.context import are_compatible
from cellqc.registration.features import FieldFeatures, get_downsampling_factor
from cellqc.registration.stage import find_stage_neighbors
from cellqc.registration.types import Field, Link
from cellqc.registration.verification import Registration, search_translation, verify_translation

# The index holds about 0.1 MB for each field.
MAX_FIELD_COUNT = 20_000
_PIXEL_SIZE_TOLERANCE = 0.02
# A stage position may be wrong by this fraction of the field's longer side.
_STAGE_ERROR = 0.04
_CACHED_TEXTURE_COUNT = 128

LoadTexture = Callable[[int], np.ndarray]


def find_links(
    fields: Sequence[Field],
    load_texture: LoadTexture,
    first_new_index: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> list[Link]:
    """The links that pixels verify. `load_texture(index)` returns a field's texture.

    Pairs of fields that are both below `first_new_index` are skipped. So after appending fields, add the
    result to the links that are already known.
    """
    order = [index for index, field in enumerate(fields) if len(field.features.keypoints)]
    order.sort(key=lambda index: fields[index].sort_key)
    if len(order) > MAX_FIELD_COUNT:
        raise LimitExceededError(
            f"There are {len(order):,} fields to stitch; the limit is {MAX_FIELD_COUNT:,}. "
            "Stitch one plate or scan at a time."
        )
    load_cached_texture = lru_cache(_CACHED_TEXTURE_COUNT)(load_texture)
    candidates = find_candidates([fields[index].features.keypoints for index in order])
    voted = {(order[first], order[second]): votes for (first, second), votes in candidates.items()}
    predicted = {
        pair: offset
        for scan in find_stage_neighbors(fields)
        for pair, offset in scan.items()
        if all(len(fields[index].features.keypoints) for index in pair)
    }

    def verify_pair(pair: tuple[int, int]) -> Link | None:
        first, second = (fields[index].features for index in pair)
        if first.fingerprint == second.fingerprint:
            return Link(*pair, (0, 0), 1)
        factor = get_downsampling_factor(first.shape)
        textures = load_cached_texture(pair[0]), load_cached_texture(pair[1])
        for translation in voted.get(pair, ()):
            if registration := verify_translation(*textures, translation):
                return _make_link(pair, registration, factor, "pixels")
        if pair in predicted:
            x, y = np.divide(predicted[pair], factor)
            radius = round(_STAGE_ERROR * max(textures[0].shape))
            # A stage's axes may run either way across the image.
            for translation in (x, y), (-x, y), (x, -y), (-x, -y):
                if registration := verify_translation(*textures, translation, radius):
                    return _make_link(pair, registration, factor, "pixels")
        return None

    pairs = [
        pair
        for pair in sorted(voted.keys() | predicted.keys())
        if max(pair) >= first_new_index
        and _share_scale(*(fields[index].features for index in pair))
        and are_compatible(*(fields[index].context for index in pair))
    ]
    # A pair takes milliseconds, which is too little to send to a cluster.
    with parallel_config("threading"):
        return [link for link in map_parallel(verify_pair, pairs, "Matching fields", progress) if link]


def attach_fields(fields: Sequence[Field], load_texture: LoadTexture, first: int, second: int) -> Link:
    """The link for a person's decision that two fields are one specimen, registered with relaxed thresholds."""
    first, second = sorted((first, second), key=lambda index: fields[index].sort_key)
    features, textures = (
        (fields[first].features, fields[second].features),
        (load_texture(first), load_texture(second)),
    )
    is_comparable = _share_scale(*features) and all(texture.size for texture in textures)
    if is_comparable and (registration := search_translation(*textures)):
        return _make_link((first, second), registration, get_downsampling_factor(features[0].shape), "person")
    return Link(first, second, None, 0, "person")


def _make_link(
    pair: tuple[int, int], registration: Registration, factor: int, evidence: Literal["person", "pixels"]
) -> Link:
    return Link(*pair, (registration.x * factor, registration.y * factor), registration.correlation, evidence)


def _share_scale(first: FieldFeatures, second: FieldFeatures) -> bool:
    return get_downsampling_factor(first.shape) == get_downsampling_factor(second.shape) and (
        not (first.pixel_size_um and second.pixel_size_um)
        or isclose(first.pixel_size_um, second.pixel_size_um, rel_tol=_PIXEL_SIZE_TOLERANCE)
    )
