"""Input size limits. Each is checked from headers, before any expensive work."""

from cellqc.core.errors import LimitExceededError

MAX_PIXELS = 250_000_000
# Pixels × channels, which is what a loaded field costs in memory.
MAX_VALUES = 750_000_000
MAX_CHANNELS = 64
MAX_PLANES = 200_000
MAX_FILES = 1_000_000
MAX_DIRECTORY_DEPTH = 40
MAX_ZIP_DEPTH = 3
MAX_EXTRACTED_BYTES = 100 * 10**9
# Compression ratios are a few for images and a few hundred for masks. Small zips are exempt.
MAX_ZIP_RATIO = 200
ZIP_RATIO_EXEMPT_BYTES = 10**9
MAX_TABLE_BYTES = 10**9
MAX_TABLE_CELLS = 50_000_000


def check_limit(limit: int, amount: int, unit: str, advice: str) -> None:
    if amount > limit:
        raise LimitExceededError(f"It has {amount:,} {unit}; the limit is {limit:,}. {advice}")


def check_plane_count(plane_count: int) -> None:
    check_limit(MAX_PLANES, plane_count, "planes", "Export it in smaller parts.")
