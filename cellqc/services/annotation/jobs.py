"""Background tasks of the Paint page."""

from collections import deque
from typing import Literal

from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.services.annotation.field_selection import load_candidate_tokens
from cellqc.services.segmenters.anomaly_reference import update_anomaly_detector
from cellqc.storage.project import Project


def run_annotation_job(
    project: Project,
    progress: ProgressCallback = ignore_progress,
    *,
    task: Literal["install", "read ahead", "learn healthy"],
    source: str = "",
) -> None:
    """Run `task`. `source` is the reference digest that the job was started for."""
    if task == "install":
        get_pretrained_encoder().install(progress=progress)
    elif task == "read ahead":
        deque(load_candidate_tokens(project, progress=progress), maxlen=0)
    else:
        update_anomaly_detector(project, progress)
