"""An idle process that has preloaded the libraries for the next grading job.

Loading them takes longer than grading the first images. The worker runs one job, or exits with the
dashboard if it receives none.
"""

import json
import logging
import os
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue

from cellqc.core.logging import configure_logging
from cellqc.jobs.processes import start_detached_process

# Named explicitly, because `__name__` is "__main__" in the worker's process.
_logger = logging.getLogger("cellqc.jobs.prewarmed_worker")
_idle_workers: SimpleQueue[subprocess.Popen] = SimpleQueue()


def is_preloading_enabled() -> bool:
    """Return whether libraries are preloaded. CELLQC_SPARE=0 disables it."""
    return os.environ.get("CELLQC_SPARE") != "0"


def start_prewarmed_worker() -> None:
    if is_preloading_enabled():
        with suppress(OSError):  # Jobs then start their own processes, and report why they cannot.
            _idle_workers.put(
                start_detached_process(["-m", __name__], Path(os.devnull), stdin=subprocess.PIPE)
            )


def submit_to_prewarmed_worker(
    project_directory: Path, job_id: int, log_path: Path
) -> subprocess.Popen | None:
    """Send job `job_id` to an idle worker and return its process, or None if no worker is idle."""
    log_path.parent.mkdir(exist_ok=True)
    try:
        process = _idle_workers.get_nowait()
        assert process.stdin
        with process.stdin:
            process.stdin.write(json.dumps([str(project_directory), job_id, str(log_path)]).encode())
    except (Empty, OSError):
        return None
    return process


def _load_libraries() -> None:
    import numpy as np

    from cellqc.encoders.base import get_default_encoder
    from cellqc.estimators import kernel_ridge  # noqa: F401
    from cellqc.features.haralick import compute_haralick_features
    from cellqc.features.texture.field import compute_field_texture
    from cellqc.io.image_data import ImageData
    from cellqc.io.region import Region

    import_module("cellqc.services.grading.classify")

    # Compiled loops and the encoder are loaded when they are first used.
    encoder = get_default_encoder()
    image = ImageData.from_array(np.eye(8 * encoder.patch_size))
    compute_field_texture(Region(image))
    compute_haralick_features(image.gray, image.gray > 0)
    if encoder.is_installed():
        encoder.encode(image.rgb)


def _run_worker() -> None:
    from cellqc.jobs.runner import run_job
    from cellqc.storage.project import Project

    try:
        _load_libraries()
    except Exception:
        # The worker stays, since its job may not need what failed.
        _logger.exception("Preloading the grading libraries failed")
    if request := sys.stdin.read():
        project_directory, job_id, log_path = json.loads(request)
        with Path(log_path).open("wb") as log_file:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log_file.fileno(), stream.fileno())
        run_job(Project(Path(project_directory)), job_id)


if __name__ == "__main__":
    configure_logging()
    _run_worker()
