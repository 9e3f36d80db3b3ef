"""The metadata of TIFF variants: bit depth, acquisition time, stage position and stored planes."""

from contextlib import suppress
from datetime import datetime, timedelta
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tifffile import TiffFile, TiffPage, TiffPageSeries

from cellqc.io.readers.exif_time import parse_exif_time
from cellqc.io.source import FIRST_READER_VERSION
from cellqc.io.stack import FrameIndex

_SECONDS_PER_UNIT = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}
_MICROMETERS_PER_UNIT = {"nm": 1e-3, "µm": 1, "um": 1, "reference frame": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}


def restrict_ome_xml_to_file(xml: str | None) -> str | None:
    """Return multi-file OME `xml` rewritten to describe only this file's planes, or None."""
    if not xml or "UUID" not in xml:
        return None
    with suppress(ElementTree.ParseError):
        root = ElementTree.fromstring(xml)
        file_uuids = {uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
        local_uuids = file_uuids if len(file_uuids) == 1 else file_uuids & {root.get("UUID")}
        for image in root.findall("{*}Image") if local_uuids else ():
            for pixels in image.iterfind("{*}Pixels"):
                for tiff_data in pixels.findall("{*}TiffData"):
                    if (uuid := tiff_data.find("{*}UUID")) is not None:
                        tiff_data.remove(uuid) if uuid.text in local_uuids else pixels.remove(tiff_data)
            if image.find(".//{*}TiffData") is None:
                root.remove(image)
        return ElementTree.tostring(root, encoding="unicode") if local_uuids else None
    return None


def parse_ome_images(tiff: TiffFile) -> list[Element]:
    """Return each series' OME `Image`, or an empty element. Invalid metadata does not prevent reading the
    pixels.
    """
    images = []
    with suppress(ElementTree.ParseError):
        if xml := restrict_ome_xml_to_file(tiff.ome_metadata) or tiff.ome_metadata:
            images = ElementTree.fromstring(xml).findall("{*}Image")
    series_count = len(tiff.series)
    return images if len(images) == series_count else (images[:1] or [Element("Image")]) * series_count


def get_ome_pixel_attributes(image: Element) -> dict[str, str]:
    return next((pixels.attrib for pixels in image.iterfind("{*}Pixels")), {})


def get_declared_bit_depth(tiff: TiffFile, page: TiffPage, ome: Element, reader_version: int) -> int | None:
    if page.bitspersample not in (8, 16, 32, 64):
        return page.bitspersample
    with suppress(KeyError, TypeError, ValueError):
        for entry in (tiff.stk_metadata or {}).get("PlaneProperty", ()):
            if entry["name"] == "Camera Bit Depth":
                return int(entry["value"])
        if reader_version != FIRST_READER_VERSION and "BitDepth" in (
            metadata := get_micro_manager_metadata(page)
        ):
            return int(metadata["BitDepth"])
        # Writers repeat the storage size here when the bit depth is unknown.
        bits = int(get_ome_pixel_attributes(ome)["SignificantBits"])
        return bits if bits < page.bitspersample else None
    return None


def has_ambiguous_z_axis(tiff: TiffFile, series: TiffPageSeries, ome: Element) -> bool:
    """Return whether the series has slices with no stated spacing, and no time axis."""
    sizes = dict(zip(series.axes, series.shape, strict=True))
    has_spacing = "spacing" in (tiff.imagej_metadata or {}) or "PhysicalSizeZ" in get_ome_pixel_attributes(
        ome
    )
    return series.kind in ("imagej", "ome") and sizes.get("Z", 1) > 1 == sizes.get("T", 1) and not has_spacing


def get_micro_manager_metadata(page: TiffPage) -> dict:
    metadata = page.tags.valueof("MicroManagerMetadata")
    return metadata if isinstance(metadata, dict) else {}


def get_acquisition_time(tiff: TiffFile, page: TiffPage, ome: Element, index: FrameIndex) -> datetime | None:
    if (start_time := _get_start_time(tiff, page, ome)) is None or not (time_index := index.get("T", 0)):
        return start_time
    pixels, imagej_metadata = get_ome_pixel_attributes(ome), tiff.imagej_metadata or {}
    if (plane := ome.find(f".//{{*}}Plane[@TheT='{time_index}'][@DeltaT]")) is not None:
        elapsed, unit = float(plane.attrib["DeltaT"]), plane.get("DeltaTUnit", "s")
    elif "TimeIncrement" in pixels:
        elapsed, unit = time_index * float(pixels["TimeIncrement"]), pixels.get("TimeIncrementUnit", "s")
    else:
        elapsed, unit = time_index * imagej_metadata.get("finterval", 0), imagej_metadata.get("tunit", "s")
    return (
        start_time + timedelta(seconds=elapsed * _SECONDS_PER_UNIT[unit])
        if elapsed and unit in _SECONDS_PER_UNIT
        else None
    )


def get_ome_stage_position(ome: Element, index: FrameIndex) -> tuple[float, float] | None:
    """In micrometers, which writers also mean by a position without a unit."""
    plane_xpath = "{*}Pixels/{*}Plane[@PositionX][@PositionY]"
    if (plane := ome.find(f"{plane_xpath}[@TheT='{index.get('T', 0)}']")) is None:
        return None
    with suppress(KeyError, ValueError):
        x, y = (
            float(plane.attrib[f"Position{axis}"])
            * _MICROMETERS_PER_UNIT[plane.get(f"Position{axis}Unit", "µm")]
            for axis in "XY"
        )
        return x, y
    return None


def _get_start_time(tiff: TiffFile, page: TiffPage, ome: Element) -> datetime | None:
    metadata = get_micro_manager_metadata(page)
    timestamp = (
        ome.findtext("{*}AcquisitionDate") or metadata.get("ReceivedTime") or metadata.get("receivedTime")
    )
    if timestamp:
        return datetime.fromisoformat(timestamp.replace(" +", "+").replace(" -", "-"))
    return (
        (tiff.stk_metadata or {}).get("CreateTime")
        or (tiff.metaseries_metadata or {}).get("PlaneInfo", {}).get("acquisition-time-local")
        or parse_exif_time(page.tags.valueof("ExifTag", {}).get("DateTimeOriginal"))
        or parse_exif_time(page.tags.valueof("DateTime"))
    )
