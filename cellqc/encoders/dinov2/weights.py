"""Reading, downloading and verifying the published weights."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cellqc.core.errors import CellQCError, WeightsUnavailableError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.encoders.dinov2.sizes import CHECKPOINTS, Checkpoint

FILE_NAME = "model.safetensors"
_BYTES_PER_MEGABYTE = 10**6
_MAX_TIMEOUT_SECONDS = 3600


def read_weights(
    size: str = "small", weights_directory: Path | None = None, progress: ProgressCallback = ignore_progress
) -> bytes:
    """Return verified weights from `weights_directory`, else from CELLQC_WEIGHTS, else from a download."""
    checkpoint = CHECKPOINTS[size]
    local_path = weights_directory or os.environ.get("CELLQC_WEIGHTS")
    try:
        weights = (
            _read_local_weights(Path(local_path).expanduser(), checkpoint)
            if local_path
            else _download_weights(checkpoint, progress)
        )
    except CellQCError:
        raise
    except Exception as error:  # huggingface_hub propagates the exceptions of several libraries.
        failed_action = f"be read from {local_path}" if local_path else "be downloaded"
        while error.__cause__ and isinstance(error.__cause__, Exception):
            error = error.__cause__
        raise _create_unavailable_error(
            f"The image encoder could not {failed_action} ({error}).", checkpoint
        ) from None
    if hashlib.sha256(weights).hexdigest() != checkpoint.sha256:
        raise _create_wrong_file_error(
            f"The file in {local_path}" if local_path else "The download", checkpoint
        )
    return weights


def _create_wrong_file_error(subject: str, checkpoint: Checkpoint) -> WeightsUnavailableError:
    return _create_unavailable_error(f"{subject} is damaged, or is not {checkpoint.repository}.", checkpoint)


def _create_unavailable_error(cause: str, checkpoint: Checkpoint) -> WeightsUnavailableError:
    return WeightsUnavailableError(
        f"{cause} Connect to the internet, or give a folder that holds {FILE_NAME} from "
        f"huggingface.co/{checkpoint.repository} (in the dashboard, or with `cellqc weights FOLDER`), or train "
        "with the `texture` recipe, which needs no download."
    )


def _read_local_weights(path: Path, checkpoint: Checkpoint) -> bytes:
    """Read the weights at `path`: a file, its directory, or a directory with a subdirectory for each
    checkpoint.
    """
    subdirectory = path / checkpoint.repository.rpartition("/")[2]
    return (
        path if path.is_file() else (subdirectory if subdirectory.is_dir() else path) / FILE_NAME
    ).read_bytes()


def _download_weights(checkpoint: Checkpoint, progress: ProgressCallback) -> bytes:
    """Download to a temporary directory. huggingface_hub resumes after a disconnection or a timeout."""
    from huggingface_hub import constants, hf_hub_download
    from tqdm import tqdm

    # Xet is a second download backend, with its own certificate handling and telemetry.
    constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_XET = True
    # A socket rejects the very large values that some environments set to mean "no timeout".
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)

    class ProgressAdapter(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(initial=options.get("initial", 0), disable=True)

        def update(self, n: Any = 1) -> None:
            self.n += n
            if self.n > (checkpoint.megabytes + 1) * _BYTES_PER_MEGABYTE:
                raise _create_wrong_file_error("The download", checkpoint)
            progress(
                "Downloading the image encoder (MB)", self.n // _BYTES_PER_MEGABYTE, checkpoint.megabytes
            )

    progress("Downloading the image encoder (MB)", 0, checkpoint.megabytes)
    with TemporaryDirectory() as directory, _use_custom_ca_bundle():
        path = hf_hub_download(
            checkpoint.repository,
            FILE_NAME,
            revision=checkpoint.revision,
            local_dir=directory,
            token=False,
            endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None,
            tqdm_class=ProgressAdapter,
        )
        return Path(path).read_bytes()


@contextmanager
def _use_custom_ca_bundle() -> Iterator[None]:
    """Copy the CA bundle from any of three environment variables to SSL_CERT_FILE, the only one that
    huggingface_hub reads.
    """
    from huggingface_hub import close_session

    previous_bundle = os.environ.get("SSL_CERT_FILE")
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE") or previous_bundle or os.environ.get("CURL_CA_BUNDLE"):
        os.environ["SSL_CERT_FILE"] = bundle
    close_session()
    try:
        yield
    finally:
        os.environ.pop("SSL_CERT_FILE", None)
        os.environ.update({"SSL_CERT_FILE": previous_bundle} if previous_bundle else {})
