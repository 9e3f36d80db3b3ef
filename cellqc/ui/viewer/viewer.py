"""A zoomable image viewer with overlays, which can return a click or a dragged line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import streamlit as st
from streamlit import runtime

from cellqc.io.image_data import ImageData
from cellqc.io.previews import create_preview, encode_jpeg
from cellqc.io.region import memoize_on
from cellqc.ui.viewer.layers import Layer

# A larger image is downscaled to this length on its longer side.
_MAX_SIDE_PIXELS = 4096


@dataclass(frozen=True)
class BaseImageLayer:
    """A JPEG preview, of any size, of an image whose original (height, width) is `shape`."""

    jpeg: bytes
    shape: tuple[int, int]
    pixel_size_um: float | None = None

    @classmethod
    def from_image(cls, image: ImageData) -> "BaseImageLayer":
        jpeg = memoize_on(image, "backdrop", lambda: encode_jpeg(create_preview(image, _MAX_SIDE_PIXELS)))
        return cls(jpeg, image.shape, image.pixel_size_um)


@dataclass(frozen=True)
class ClickEvent:
    """A point in image pixels. For a click on a shape, `shape_index` is its index in the layer
    `layer_name`.
    """

    x: float
    y: float
    layer_name: str | None = None
    shape_index: int | None = None


@dataclass(frozen=True)
class LineEvent:
    """A dragged line between two (x, y) points, in image pixels."""

    start: tuple[float, float]
    end: tuple[float, float]

    @property
    def length_pixels(self) -> float:
        return math.dist(self.start, self.end)


def show_viewer(
    image: ImageData | BaseImageLayer,
    layers: Sequence[Layer] = (),
    *,
    key: str,
    tool: Literal["pan", "click", "line"] = "pan",
    reserved_height: int = 260,
) -> ClickEvent | LineEvent | None:
    """Show `image`. Like a button, return an event only in the run that it triggers.

    The viewer's height is the window's minus `reserved_height` pixels. The zoom persists while `key` and
    the image are unchanged.
    """
    data = {
        "scene": (scene := build_scene(image, layers, key)),
        "tool": tool,
        "reservedHeight": reserved_height,
    }
    mount = st.components.v2.component(
        "cellqc_viewer",
        html='<div class="viewer-root"></div>\n',
        css=read_viewer_css(),
        js=_read_component_js(),
    )
    event = mount(key=key, data=data, on_event_change=lambda: None).get("event")
    if not event or event["url"] != scene["url"]:
        return None
    if "point" not in event:
        return LineEvent(tuple(event["start"]), tuple(event["end"]))
    shape = event.get("shape") or {}
    return ClickEvent(event["point"][0], event["point"][1], shape.get("layer"), shape.get("id"))


def build_scene(image: ImageData | BaseImageLayer, layers: Sequence[Layer], key: str) -> dict[str, Any]:
    """Return the argument of `Viewer.showScene` in JavaScript. `key` must be unique among the scenes of a
    page.
    """
    base_layer = BaseImageLayer.from_image(image) if isinstance(image, ImageData) else image
    return {
        "url": register_media(base_layer.jpeg, "image/jpeg", key),
        "height": base_layer.shape[0],
        "width": base_layer.shape[1],
        "pixelSize": base_layer.pixel_size_um,
        "layers": [
            {
                "name": layer.name,
                "visible": layer.is_visible,
                "shapes": layer.shapes,
                "markers": layer.markers,
                "legend": layer.legend,
                "rasterUrl": layer.raster_png
                and register_media(layer.raster_png, "image/png", f"{key}/{layer.name}"),
            }
            for layer in layers
        ],
    }


@cache
def read_viewer_js() -> str:
    """Return the JavaScript that defines `Viewer` and `createElement`, to prepend to a component's own."""
    # With `exports` and `module` defined, Leaflet assigns its API to `exports`.
    leaflet = f"const L = {{}};\n(function (exports, module) {{\n{_read_resource('leaflet/leaflet.js')}\n}})(L, {{}});\n"
    return leaflet + _read_resource("viewer.js")


@cache
def read_viewer_css() -> str:
    return _read_resource("leaflet/leaflet.css") + _read_resource("viewer.css")


@cache
def _read_component_js() -> str:
    return read_viewer_js() + _read_resource("component.js")


def _read_resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def register_media(content: bytes, mime_type: str, media_key: str) -> str:
    """Return a media URL for `content`, as `st.image` does, so that the browser does not refetch it on
    each rerun.
    """
    return runtime.get_instance().media_file_mgr.add(content, mime_type, f"viewer/{media_key}").lstrip("/")
