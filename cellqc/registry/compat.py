"""Frozen behavior of earlier releases, for the layers that cannot import `cellqc.compat`."""

from cellqc.registry.types import Entry

COMPATS = (
    Entry(
        "reading-1-scale",
        "Intensity range of release 0.1.0",
        "cellqc.compat.reader_version_1:infer_version_1_range",
    ),
)
