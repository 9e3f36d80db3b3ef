import os
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA_DIRECTORY.is_dir():
        pytest.skip("the public images are not in ../shared/data")
    return SHARED_DATA_DIRECTORY


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    os.environ["CELLQC_WORKSPACE"] = str(tmp_path_factory.mktemp("workspace"))
    os.environ["CELLQC_AUTHOR"] = "Tester"
    # Every browser test starts a dashboard, and most grade nothing.
    os.environ["CELLQC_SPARE"] = "0"


@pytest.fixture
def workspace_path(tmp_path, monkeypatch):
    """An empty workspace that the API, the commands and the pages all use."""
    monkeypatch.setenv("CELLQC_WORKSPACE", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


@contextmanager
def skip_if_download_fails():
    """Skip on an offline computer. In CI, a failed download is a failure."""
    from cellqc.core.errors import WeightsUnavailableError

    try:
        yield
    except WeightsUnavailableError:
        if os.environ.get("CI"):
            raise
        pytest.skip("the encoder's weights cannot be downloaded")


@pytest.fixture(scope="session")
def encoder():
    from cellqc.encoders.base import get_default_encoder

    with skip_if_download_fails():
        get_default_encoder().install()
    return get_default_encoder()


def wait_for_job(project, job_id, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while (job := project.jobs.get(job_id)).active:
        if time.monotonic() > deadline:
            raise TimeoutError(f"Job {job_id} ({job.kind}) is still {job.state} after {timeout_seconds} s.")
        time.sleep(0.05)
    return job


def write_stripes(directory, classes=("fine", "coarse"), count=6, seed=0):
    """Write synthetic class directories of noisy stripes, which any recipe separates quickly."""
    import numpy as np
    from PIL import Image

    rng = np.random.default_rng(seed)
    for class_index, class_name in enumerate(classes):
        (directory / class_name).mkdir(parents=True, exist_ok=True)
        for image_index in range(count):
            wave = np.sin(
                np.arange(64) * rng.uniform(0.95, 1.05) / (1.2 + 2 * class_index) + rng.uniform(0, 6)
            )
            pixels = 120 + 50 * wave + rng.normal(0, 8, (64, 64))
            Image.fromarray(pixels.astype(np.uint8)).save(
                directory / class_name / f"img{seed * 1000 + class_index * count + image_index}.png"
            )
    return directory


@pytest.fixture
def stripes(tmp_path):
    return write_stripes(tmp_path / "stripes")


@pytest.fixture
def trained_project(workspace_path, stripes):
    from cellqc.services.inputs.importing import import_images
    from cellqc.services.training.train import train_project
    from cellqc.storage.workspace import Workspace

    project = Workspace().create_project("Stripes", recipe="texture")
    import_images(project, paths=[stripes], author="Ada")
    train_project(project, author="Ada")
    return project
