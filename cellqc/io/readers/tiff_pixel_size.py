"""The size of a TIFF's pixels at the specimen. An ambiguous size is treated as unknown."""

import re
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from tifffile import RESUNIT, TiffFile, TiffPage

from cellqc.io.readers.keyence import read_keyence_pixel_size
from cellqc.io.readers.tiff_metadata import get_micro_manager_metadata, get_ome_pixel_attributes
from cellqc.io.stack import get_square_pixel_size

_MICROMETERS_PER_UNIT = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer", "micrometers"), 1.0
)
_MICROMETERS_PER_INCH = 25_400
# A resolution tag without other calibration metadata may be a print size, or the sensor's pixel pitch, as
# Operetta's is. Microscope sensors have pixels of 2.2 µm or more, so only a smaller size is accepted.
_MAX_RESOLUTION_TAG_UM = 2.1


def read_pixel_size(path: Path, tiff: TiffFile, page: TiffPage, ome: Element) -> float | None:
    """Return the size in µm, or None. Invalid metadata does not prevent reading the pixels."""
    with suppress(ArithmeticError, KeyError, TypeError, ValueError):
        if bytes(page.tags.valueof("ExifTag", {}).get("MakerNote", b"")[:7]) == b"KmsFile":
            return read_keyence_pixel_size(path)
    with suppress(ArithmeticError, KeyError, TypeError, ValueError):
        return get_square_pixel_size(
            *(
                _get_vendor_pixel_sides(tiff, page, get_ome_pixel_attributes(ome))
                or _get_resolution_tag_sides(tiff, page)
            )
        )
    return None


def _get_vendor_pixel_sides(tiff: TiffFile, page: TiffPage, ome: dict[str, str]) -> list[float] | None:
    """Return the pixel width and height in µm that the microscope's software wrote."""
    if "PhysicalSizeX" in ome:
        keys = [key for key in ("PhysicalSizeX", "PhysicalSizeY") if key in ome]
        return [_to_micrometers(ome[key], ome.get(f"{key}Unit", "um")) for key in keys]
    if (stk := tiff.stk_metadata) and stk.get("SpatialCalibration"):
        return [_to_micrometers(stk[f"{axis}Calibration"], stk["CalibrationUnits"]) for axis in "XY"]
    if (plane := (tiff.metaseries_metadata or {}).get("PlaneInfo")) and plane["spatial-calibration-state"]:
        sides = [plane[key] for axis in "xy" if (key := f"spatial-calibration-{axis}") in plane]
        return [_to_micrometers(side, plane["spatial-calibration-units"]) for side in sides]
    if lsm := tiff.lsm_metadata:
        return [_to_micrometers(lsm[f"VoxelSize{axis}"], "m") for axis in "XY"]
    if "pixelsizex" in (olympus := tiff.sis_metadata or {}):
        sides = [_to_micrometers(olympus[f"pixelsize{axis}"], "m") for axis in "xy"]
        return sides if sides[0] < _MICROMETERS_PER_UNIT["mm"] else [0]  # Without a calibration it says 1 m.
    if "Dimensions" in (fluoview := tiff.fluoview_metadata or {}):
        return [_to_micrometers(step, unit) for _, _, _, step, unit in fluoview["Dimensions"][:2]]
    if size := (metadata := get_micro_manager_metadata(page)).get(
        "PixelSizeUm", metadata.get("PixelSize_um")
    ):
        return [float(size)]
    if "<BTIImageMetaData" in page.description:  # Cytation and Lionheart.
        extents = dict(re.findall(r"<Image(Width|Height)Microns>([^<]+)<", page.description))
        return [float(extents["Width"]) / page.imagewidth]
    return None


def _get_resolution_tag_sides(tiff: TiffFile, page: TiffPage) -> list[float]:
    steps = [1 / pixels_per_unit for pixels_per_unit in page.resolution]
    unit = (tiff.imagej_metadata or {}).get("unit", "")
    # ImageJ copies a resolution tag's centimeters when it resaves a file, so only smaller units are a
    # calibration.
    if 0 < _to_micrometers(1, unit) < _MICROMETERS_PER_UNIT["cm"]:
        return [_to_micrometers(step, unit) for step in steps]
    micrometers_per_unit = {
        RESUNIT.INCH: _MICROMETERS_PER_INCH,
        RESUNIT.CENTIMETER: _MICROMETERS_PER_UNIT["cm"],
    }
    sides = [
        step * (_to_micrometers(1, unit) or micrometers_per_unit[RESUNIT(page.resolutionunit)])
        for step in steps
    ]
    return sides if sides[0] <= _MAX_RESOLUTION_TAG_UM else [0]


def _to_micrometers(length: float | str, unit: str) -> float:
    return float(length) * _MICROMETERS_PER_UNIT.get(str(unit).lower(), 0)
