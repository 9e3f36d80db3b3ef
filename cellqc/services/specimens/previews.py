"""A mosaic's cached preview, with the rectangle of each of its fields."""

from dataclasses import dataclass

import cv2
import numpy as np

from cellqc.core.cache import DiskCache
from cellqc.core.errors import LimitExceededError, UnreadableImageError
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.specimens import render_mosaic
from cellqc.io.previews import THUMBNAIL_SIDE_PX, create_preview, encode_jpeg
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.registration.mosaic import MosaicLayout
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.inputs.previews import load_thumbnails
from cellqc.services.inputs.project_data import get_stored_source
from cellqc.services.projects.settings import get_load_settings
from cellqc.services.specimens.membership import get_mosaic, select_members
from cellqc.storage.project import Project

MOSAIC_SIDE_PX = 1400
_PREVIEW_VERSION = 2
# The color of the area that no field covers, which is that of the background of cards and of the viewer.
_UNCOVERED_RGB = (22, 24, 28)


@dataclass(frozen=True)
class MosaicPreview:
    jpeg: bytes
    # The (height, width) of `jpeg`.
    shape: tuple[int, int]
    # The (x, y, width, height) of each member in `jpeg`, in pixels.
    rectangles: dict[int, tuple[int, int, int, int]]


def load_mosaic_preview(
    project: Project, layout: MosaicLayout, side: int = MOSAIC_SIDE_PX
) -> MosaicPreview | None:
    """Return the preview of a `layout` over image ids, at most `side` pixels long. None if a file is unreadable."""
    sources = {
        image.id: get_stored_source(project, image) for image in project.samples.list_images(layout.members)
    }
    cache = get_feature_cache(project.workspace_directory)
    return render_mosaic_preview(layout, sources, get_load_settings(project), cache, side)


def load_specimen_jpeg(project: Project, image_id: int) -> bytes | None:
    """Return a thumbnail of the image's mosaic or, if it is in none, of the image. None if it is unreadable."""
    if layout := get_mosaic(project, image_id):
        preview = load_mosaic_preview(project, layout, THUMBNAIL_SIDE_PX)
        return preview.jpeg if preview else None
    sample_id = project.samples.list_for_image(image_id)[0].id
    return load_thumbnails(project, [sample_id]).get(sample_id)


def render_mosaic_preview(
    layout: MosaicLayout,
    sources: dict[int, ImageSource],
    load_settings: LoadSettings,
    cache: DiskCache,
    side: int = MOSAIC_SIDE_PX,
) -> MosaicPreview | None:
    """As `load_mosaic_preview`, for `sources` by member. Every `side` is resized from one cached rendering."""
    member_sources = [sources[member] for member in layout.members]
    indexed_layout = select_members(layout, {member: index for index, member in enumerate(layout.members)})

    def render_jpeg() -> bytes:
        full_scale = min(1, MOSAIC_SIDE_PX / max(layout.shape))
        image, coverage = render_mosaic(indexed_layout, member_sources, load_settings, full_scale)
        rgb = create_preview(image, max(image.shape))
        for member in layout.members:
            # Keeps the fill of a scale bar that was left out.
            coverage[layout.get_field_slices(member, full_scale)] = True
        rgb[~coverage] = _UNCOVERED_RGB
        return encode_jpeg(rgb)

    try:
        images = [CachedImage(source, load_settings, cache) for source in member_sources]
        fingerprints = [image.get_properties().fingerprint for image in images]
        jpeg = images[0].get_or_compute(render_jpeg, "mosaic", _PREVIEW_VERSION, fingerprints, layout.offsets)
    except (UnreadableImageError, LimitExceededError):
        return None
    scale = min(1, min(side, MOSAIC_SIDE_PX) / max(layout.shape))
    shape = layout.get_scaled_shape(scale)
    if side < min(MOSAIC_SIDE_PX, max(layout.shape)):
        jpeg = encode_jpeg(cv2.resize(decode_jpeg(jpeg), shape[::-1], interpolation=cv2.INTER_AREA))
    windows = {member: layout.get_field_slices(member, scale) for member in layout.members}
    return MosaicPreview(
        jpeg,
        shape,
        {
            member: (columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)
            for member, (rows, columns) in windows.items()
        },
    )


def decode_jpeg(jpeg: bytes) -> np.ndarray:
    """Return uint8 RGB."""
    return cv2.cvtColor(
        np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB
    )
