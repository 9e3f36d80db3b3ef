"""Thumbnails and close-ups of a project's samples."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from cellqc.core.errors import CellQCError
from cellqc.core.record_types import WHOLE_FIELD
from cellqc.extraction.extractor import CachedImage
from cellqc.io.image_data import ImageData
from cellqc.io.previews import THUMBNAIL_SIDE_PX, create_preview, encode_jpeg
from cellqc.io.region import ObjectMask, Region
from cellqc.io.source import LoadSettings
from cellqc.reports.colors import YELLOW
from cellqc.reports.overlays import draw_outlines
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.inputs.project_data import get_stored_source
from cellqc.services.projects.settings import get_load_settings
from cellqc.storage.project import Project

_MARGIN_FRACTION = 0.25


def open_image(
    project: Project,
    image_id: int,
    load_settings: LoadSettings | None = None,
    segmenter_name: str = WHOLE_FIELD,
) -> CachedImage:
    """Return a lazily loaded image, with the masks that are stored for `segmenter_name`."""
    source = get_stored_source(project, project.samples.get_image(image_id), segmenter_name)
    return CachedImage(
        source, load_settings or get_load_settings(project), get_feature_cache(project.workspace_directory)
    )


def load_sample_region(project: Project, sample_id: int, load_settings: LoadSettings | None = None) -> Region:
    encoded_mask = project.samples.get_mask(sample_id)
    image = open_image(project, project.samples.get(sample_id).image_id, load_settings).image
    return Region(image, ObjectMask.from_bytes(encoded_mask) if encoded_mask else None)


def compute_close_up_box(object_mask: ObjectMask) -> tuple[slice, slice]:
    """Return the row and column slices of the square around `object_mask` that a close-up shows."""
    half_side = round(max(object_mask.mask.shape) * (0.5 + _MARGIN_FRACTION))
    rows, columns = (
        slice(
            max(0, (axis_slice.start + axis_slice.stop) // 2 - half_side),
            (axis_slice.start + axis_slice.stop) // 2 + half_side + 1,
        )
        for axis_slice in object_mask.box
    )
    return rows, columns


def render_close_up(image: ImageData, object_mask: ObjectMask | None, side: int) -> np.ndarray:
    """Return RGB pixels whose longer side is `side`: the whole image, or a crop with `object_mask`
    outlined.
    """
    if object_mask is None:
        return create_preview(image, side, enlarge=True)
    rows, columns = compute_close_up_box(object_mask)
    crop = image.crop(rows, columns)
    rgb = create_preview(crop, side, enlarge=True)
    shifted_mask = ObjectMask(
        object_mask.top - rows.start,
        object_mask.left - columns.start,
        object_mask.mask,
        object_mask.nucleus_mask,
    )
    return draw_outlines(rgb, [shifted_mask], YELLOW, rgb.shape[1] / crop.shape[1])


def render_thumbnails(
    cached_image: CachedImage, encoded_masks: Sequence[bytes | None], side: int = THUMBNAIL_SIDE_PX
) -> list[bytes]:
    """Return a cached JPEG for each of `encoded_masks`, where None means the whole field."""

    def render_thumbnail(encoded_mask: bytes | None) -> bytes:
        if encoded_mask is not None:
            return cached_image.get_or_compute(
                lambda: encode_jpeg(
                    render_close_up(cached_image.image, ObjectMask.from_bytes(encoded_mask), side)
                ),
                "close-up",
                side,
                encoded_mask.hex(),
            )
        if side == THUMBNAIL_SIDE_PX:
            return cached_image.get_thumbnail()
        thumbnail = Image.open(io.BytesIO(cached_image.get_thumbnail()))
        thumbnail.thumbnail((side, side))
        return encode_jpeg(np.asarray(thumbnail))

    return [render_thumbnail(encoded_mask) for encoded_mask in encoded_masks]


def load_thumbnails(
    project: Project, sample_ids: Sequence[int], load_settings: LoadSettings | None = None
) -> dict[int, bytes]:
    """Return JPEGs by sample id, omitting samples whose image cannot be read."""
    sample_ids_by_image: dict[int, list[int]] = {}
    for sample_id in sample_ids:
        sample_ids_by_image.setdefault(project.samples.get(sample_id).image_id, []).append(sample_id)
    pending_fields = [
        (
            open_image(project, image_id, load_settings),
            {sample_id: project.samples.get_mask(sample_id) for sample_id in image_sample_ids},
        )
        for image_id, image_sample_ids in sample_ids_by_image.items()
    ]

    def render_field_thumbnails(item: tuple[CachedImage, dict[int, bytes | None]]) -> dict[int, bytes]:
        cached_image, encoded_masks = item
        try:
            return dict(
                zip(encoded_masks, render_thumbnails(cached_image, list(encoded_masks.values())), strict=True)
            )
        except CellQCError:
            return {}

    # Popped one by one, so that each field's pixels are freed before the next is read.
    return {
        sample_id: jpeg
        for _ in range(len(pending_fields))
        for sample_id, jpeg in render_field_thumbnails(pending_fields.pop()).items()
    }
