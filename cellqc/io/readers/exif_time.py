"""The timestamp format of EXIF and TIFF."""

from datetime import datetime


def parse_exif_time(text: object) -> datetime | None:
    try:
        return datetime.strptime(str(text).strip("\0 "), "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None
