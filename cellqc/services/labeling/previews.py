"""Previews of samples and mosaics for labeling."""

from collections.abc import Sequence

from cellqc.core.errors import CellQCError
from cellqc.io.previews import THUMBNAIL_SIDE_PX, encode_jpeg
from cellqc.io.region import ObjectMask
from cellqc.io.source import LoadSettings
from cellqc.registration.mosaic import MosaicLayout
from cellqc.services.inputs.previews import compute_close_up_box, open_image, render_close_up
from cellqc.services.specimens.membership import get_mosaic, select_members
from cellqc.services.specimens.previews import load_mosaic_preview
from cellqc.storage.project import Project

# A field's side length is clamped to this range. A colony or cell is shown at the minimum.
MIN_SIDE_PX, MAX_SIDE_PX = 800, 2048


def render_large_preview(
    project: Project, sample_id: int, load_settings: LoadSettings | None = None, whole_field: bool = False
) -> tuple[bytes, tuple[int, int], float | None] | None:
    """Return a JPEG of the sample or its whole field, and the shape and pixel size of the displayed area.

    Return None if the file is unreadable.
    """
    cached_image = open_image(project, project.samples.get(sample_id).image_id, load_settings)
    mask_bytes = None if whole_field else project.samples.get_mask(sample_id)
    object_mask = ObjectMask.from_bytes(mask_bytes) if mask_bytes else None
    try:
        properties = cached_image.get_properties()
        side = MIN_SIDE_PX if object_mask else min(max(*properties.shape, MIN_SIDE_PX), MAX_SIDE_PX)
        jpeg = cached_image.get_or_compute(
            lambda: encode_jpeg(render_close_up(cached_image.image, object_mask, side)),
            "large",
            (mask_bytes or b"").hex(),
        )
    except CellQCError:
        return None
    row_slice, column_slice = compute_close_up_box(object_mask) if object_mask else (slice(None), slice(None))
    return (
        jpeg,
        (len(range(properties.shape[0])[row_slice]), len(range(properties.shape[1])[column_slice])),
        properties.pixel_size_um,
    )


def render_specimen_preview(
    project: Project, sample_ids: Sequence[int]
) -> tuple[bytes, tuple[int, int], float | None] | None:
    """As `render_large_preview`, for the mosaic of the fields `sample_ids`, or else for the first of them."""
    if (layout := _get_layout(project, sample_ids)) and (preview := load_mosaic_preview(project, layout)):
        return (
            preview.jpeg,
            layout.shape,
            open_image(project, layout.members[0]).get_properties().pixel_size_um,
        )
    return render_large_preview(project, sample_ids[0])


def load_specimen_thumbnail(project: Project, sample_ids: Sequence[int]) -> bytes | None:
    """Return a JPEG of the mosaic of the fields `sample_ids`, or None if they form none or are unreadable."""
    if (layout := _get_layout(project, sample_ids)) is None:
        return None

    def render_jpeg() -> bytes:
        preview = load_mosaic_preview(project, layout, THUMBNAIL_SIDE_PX)
        return preview.jpeg if preview else b""

    content_keys = {
        image.id: (image.content_hash, image.plane) for image in project.samples.list_images(layout.members)
    }
    key = [content_keys[member] for member in layout.members], layout.offsets
    return open_image(project, layout.members[0]).get_or_compute(render_jpeg, "mosaic thumbnail", key) or None


def _get_layout(project: Project, sample_ids: Sequence[int]) -> MosaicLayout | None:
    if len(sample_ids) < 2:
        return None
    image_ids = [project.samples.get(sample_id).image_id for sample_id in sample_ids]
    layout = get_mosaic(project, image_ids[0])
    return layout and select_members(layout, dict(zip(image_ids, image_ids, strict=True)))
