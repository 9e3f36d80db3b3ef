"""Present ranked colonies as text, close-ups, a table and a printable pick map.

A `colony` is a row of `CloneCandidates.build_table`.
"""

import io
from base64 import b64encode
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from cellqc.core.errors import UnreadableImageError
from cellqc.io.previews import encode_jpeg
from cellqc.io.region import ObjectMask
from cellqc.pipeline.measurement_mosaic import get_mosaic_scale
from cellqc.reports.colors import YELLOW
from cellqc.reports.html import render_page
from cellqc.reports.overlays import draw_outlines, find_innermost_point
from cellqc.services.cultures.clones import CloneCandidates
from cellqc.services.cultures.records import compute_scale_bar
from cellqc.services.measurement.overlays import render_base_image
from cellqc.services.placement.synchronization import get_location_details
from cellqc.services.specimens.previews import load_mosaic_preview

# Without a shortlist, the pick map shows this many top-ranked colonies.
DEFAULT_PICK_COUNT = 10
MAX_CLOSE_UP_COUNT, CLOSE_UP_SIDE_PX, MAP_SIDE_PX = 3, 180, 1400


class ColonyScene(NamedTuple):
    """A preview of a field or a mosaic. `shape` and `pixel_size_um` refer to the coordinates of its masks."""

    jpeg: bytes
    shape: tuple[int, int]
    pixel_size_um: float | None


def load_scene(candidates: CloneCandidates, image_id: int, as_mosaic: bool = False) -> ColonyScene:
    pixel_size_um = candidates.measurements[image_id].pixel_size_um
    if not as_mosaic:
        cached_image = candidates.measurement_service.open_image(image_id)
        return ColonyScene(
            render_base_image(cached_image), cached_image.get_properties().shape, pixel_size_um
        )
    layout = candidates.get_mosaic(image_id).layout
    if (preview := load_mosaic_preview(candidates.project, layout)) is None:
        raise UnreadableImageError("A field of this mosaic could not be read.")
    scale = get_mosaic_scale(layout)
    return ColonyScene(preview.jpeg, layout.get_scaled_shape(scale), pixel_size_um and pixel_size_um / scale)


def get_scene_mask(candidates: CloneCandidates, colony: Any, as_mosaic: bool = False) -> ObjectMask:
    if as_mosaic:
        return ObjectMask.from_bytes(candidates.get_mosaic_colony(colony).encoded_mask)
    return candidates.get_masks(colony.image)[colony.place]


def describe_scene(candidates: CloneCandidates, image_id: int, as_mosaic: bool = False) -> str:
    location = candidates.describe_location(image_id)
    if not as_mosaic:
        return location
    return f"Mosaic of {len(candidates.get_mosaic(image_id).layout.members)} fields, including {location}"


def format_length(length_px: float, pixel_size_um: float) -> str:
    return f"{length_px:,.0f} pixels" if np.isnan(pixel_size_um) else f"{length_px * pixel_size_um:,.0f} µm"


def format_colony_width(colony: Any) -> str:
    return format_length(colony.width, colony.pixel_size_um)


def describe_growth(candidates: CloneCandidates, colony: Any) -> str:
    history = candidates.get_history(colony.image)
    if len(history) < 2 or colony.spans_fields:
        return ""
    previous_time = history[-2].time or "the scan before"
    if not colony.followed:
        return f"This picture could not be lined up with {previous_time}."
    if len(colony.forebears) < 2:
        return f"It was not seen on {previous_time}."
    if np.isnan(colony.growth):
        return ""
    doubling_text = (
        "" if np.isnan(colony.doubling_hours) else f", doubling in {colony.doubling_hours:,.0f} hours"
    )
    return f"Its area is {colony.growth:.1f} times that of {previous_time}{doubling_text}."


def render_colony_close_ups(candidates: CloneCandidates, colony: Any) -> list[tuple[str, bytes]]:
    """Return a caption and a JPEG of `colony` for each of a few scans, oldest first and at one scale.

    For a merged colony, they include the last scan in which its parts were separate. A colony that spans
    fields has one close-up, from its mosaic.
    """
    if colony.spans_fields:
        masks = [get_scene_mask(candidates, colony, as_mosaic=True)]
        jpeg = _render_close_up(
            candidates, colony.image, masks, 1.25 * max(masks[0].mask.shape), as_mosaic=True
        )
        return [(candidates.get_history(colony.image)[-1].time, jpeg)]
    lineage = list(zip(reversed(candidates.get_history(colony.image)), colony.forebears, strict=False))
    unmerged_step = next(
        (step for step, (_, colony_indices) in enumerate(lineage) if len(colony_indices) > 1), 0
    )
    selected_steps = sorted(
        {
            *range(min(len(lineage), MAX_CLOSE_UP_COUNT - (unmerged_step >= MAX_CLOSE_UP_COUNT))),
            unmerged_step,
        },
        reverse=True,
    )
    masks_by_scan = [
        (scan, [candidates.get_masks(scan.image)[colony_index] for colony_index in colony_indices])
        for scan, colony_indices in (lineage[step] for step in selected_steps)
    ]
    side = 1.25 * max(
        np.ptp(_get_box_corners(object_masks), axis=0).max() for _, object_masks in masks_by_scan
    )
    return [
        (scan.time, _render_close_up(candidates, scan.image, object_masks, side))
        for scan, object_masks in masks_by_scan
    ]


def _get_box_corners(object_masks: Sequence[ObjectMask]) -> np.ndarray:
    return np.array(
        [
            [(object_mask.left, object_mask.top), (object_mask.box[1].stop, object_mask.box[0].stop)]
            for object_mask in object_masks
        ]
    ).reshape(-1, 2)


def _decode_scene(scene: ColonyScene) -> tuple[Image.Image, float]:
    """Return the preview, and the ratio of its width to that of `scene.shape`."""
    preview = Image.open(io.BytesIO(scene.jpeg)).convert("RGB")
    return preview, preview.width / scene.shape[1]


def _render_close_up(
    candidates: CloneCandidates,
    image_id: int,
    object_masks: Sequence[ObjectMask],
    side: float,
    as_mosaic: bool = False,
) -> bytes:
    corners = _get_box_corners(object_masks)
    left, top = ((corners.min(axis=0) + corners.max(axis=0) - side) / 2).astype(int).tolist()

    def render_jpeg() -> bytes:
        preview, scale = _decode_scene(load_scene(candidates, image_id, as_mosaic))
        box = left * scale, top * scale, (left + side) * scale, (top + side) * scale
        rgb = np.asarray(preview.crop(box).resize((CLOSE_UP_SIDE_PX, CLOSE_UP_SIDE_PX)))
        shifted_masks = [
            ObjectMask(object_mask.top - top, object_mask.left - left, object_mask.mask)
            for object_mask in object_masks
        ]
        return encode_jpeg(draw_outlines(rgb, shifted_masks, YELLOW, CLOSE_UP_SIDE_PX / side))

    return candidates.measurement_service.open_image(image_id).get_or_compute(
        render_jpeg, "close-up", side, [object_mask.to_bytes().hex() for object_mask in object_masks]
    )


def iter_colony_rows(candidates: CloneCandidates, table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield an export row for each colony. `object` is its number in the table of measurements."""
    colony: Any
    for colony in table.itertuples():
        location, measurement = candidates.histories[colony.image][-1], candidates.measurements[colony.image]
        pixel_size, details = measurement.pixel_size_um or 1, get_location_details(location)
        row = {"number": colony.number, "file": location.name, "object": colony.object_number}
        row |= {key: details.get(key) for key in ("plate", "well", "site", "time", "line", "passage")}
        row |= {key: getattr(colony, key) for key in ("score", "reason", "left_out")}
        row |= {"shortlisted_by": colony.listed_by, "x": colony.x, "y": colony.y, "unit": measurement.unit}
        row |= {"width": colony.width * pixel_size, "gap": colony.gap * pixel_size}
        trait_columns = (
            "circularity",
            "edge_sharpness",
            "patchiness",
            "differentiated",
            "growth",
            "doubling_hours",
        )
        row |= {key: getattr(colony, key) for key in trait_columns} | {
            "settings": measurement.settings_description,
            "specimen": colony.specimen or None,
        }
        yield {key: _format_cell(value) for key, value in row.items()}


def _format_cell(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 4) if np.isfinite(value) else None
    return value


def render_pick_map(candidates: CloneCandidates, table: pd.DataFrame, title: str, author: str) -> str:
    """Return a printable HTML page with a numbered image of each field or mosaic that has a colony to pick."""
    shortlist = table[table.listed_by != ""]
    picks = table[table.left_out == ""].head(DEFAULT_PICK_COUNT) if shortlist.empty else shortlist
    fields = []
    colonies_by_scene: dict[int | str, list[Any]] = {}
    for image_id in candidates.histories:
        pick: Any
        for pick in picks[picks.image == image_id].itertuples():
            colonies_by_scene.setdefault(pick.specimen if pick.spans_fields else image_id, []).append(pick)
    for colonies in colonies_by_scene.values():
        image_id, as_mosaic = colonies[0].image, colonies[0].spans_fields
        scene = load_scene(candidates, image_id, as_mosaic)
        preview, scale = _decode_scene(scene)
        resized_preview = preview.resize((MAP_SIDE_PX, round(MAP_SIDE_PX * preview.height / preview.width)))
        object_masks = [get_scene_mask(candidates, colony, as_mosaic) for colony in colonies]
        scale *= MAP_SIDE_PX / preview.width
        rgb = draw_outlines(np.asarray(resized_preview), object_masks, YELLOW, scale)
        location = candidates.histories[image_id][-1]
        rows = [
            {
                "number": colony.number,
                "width": format_colony_width(colony),
                "position": [
                    format_length(coordinate, scene.pixel_size_um or np.nan)
                    for coordinate in object_mask.centroid
                ],
                "reason": f"{colony.reason} {describe_growth(candidates, colony)}",
                "listed_by": colony.listed_by,
                "middle": find_innermost_point(object_mask) * scale / resized_preview.size,
            }
            for colony, object_mask in zip(colonies, object_masks, strict=True)
        ]
        field = {
            "where": describe_scene(candidates, image_id, as_mosaic),
            "name": location.name,
            "details": get_location_details(location),
            "rows": rows,
        }
        scale_bar_values = compute_scale_bar(round(MAP_SIDE_PX / scale), scene.pixel_size_um)
        fields.append(field | scale_bar_values | {"jpeg": b64encode(encode_jpeg(rgb)).decode()})
    created_at = datetime.now().strftime("%Y-%m-%d %H:%M")
    return render_page(
        "pick_map.html",
        title=title,
        author=author,
        made=created_at,
        fields=fields,
        shortlisted=not shortlist.empty,
        synthetic=candidates.project.settings.synthetic,
        settings=candidates.measurement_service.config.description,
    )
