"""Install the image encoder before its first use."""

from pathlib import Path

from cellqc import registry
from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.encoders.base import get_encoder


def install_encoder(
    folder: str | Path | None = None,
    size: str = registry.DEFAULT_ENCODER,
    progress: ProgressCallback = ignore_progress,
) -> Path:
    """Install the encoder for offline use, and return the path of its file.

    `folder` contains model.safetensors; if it is None, that file is downloaded. `size` is the name of a
    registered encoder, such as "small" or "base".
    """
    if size not in (encoder_names := registry.get_entries("encoder")):
        raise InvalidParameterError(f"The encoder's size must be {' or '.join(encoder_names)}.")
    return get_encoder(size).install(Path(folder) if folder else None, progress)
