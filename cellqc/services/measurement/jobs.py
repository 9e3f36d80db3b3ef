"""The background job that measures a project's outdated images."""

from dataclasses import dataclass

from cellqc.core.job_types import Job
from cellqc.core.record_types import ImageSelection
from cellqc.services.jobs import get_latest_job, start_job
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

MEASURE_JOB = "measure"
# A job's arguments are read at every poll, so a longer list of ids is stored as None, which means all.
_MAX_LISTED_IMAGES = 2000


@dataclass(frozen=True)
class MeasurementBacklog:
    """The images that lack measurements with `config_provenance`, and the newest job."""

    image_ids: list[int]
    config_provenance: str
    latest_job: Job | None

    @property
    def starts_automatically(self) -> bool:
        """A job that failed or was canceled restarts only on request, or once the configuration changes."""
        job = self.latest_job
        if job is None or job.state == "done":
            return True
        return not job.active and job.arguments.get("identity") != self.config_provenance

    @property
    def awaits_request(self) -> bool:
        """Whether a job was stopped and dismissed, so that a person has to ask for the rest."""
        return bool(self.latest_job and self.latest_job.dismissed) and not self.starts_automatically


def get_measurement_backlog(project: Project, images: ImageSelection = None) -> MeasurementBacklog:
    """Return the backlog of `images`, or of all images."""
    measurement_service = MeasurementService(project)
    return MeasurementBacklog(
        measurement_service.get_outdated_image_ids(images),
        measurement_service.config.provenance,
        get_latest_job(project, MEASURE_JOB),
    )


@write_service
def start_measurement_job(project: Project, backlog: MeasurementBacklog, author: str) -> int:
    """Start measuring the images of `backlog`, and return the job's id."""
    image_ids = backlog.image_ids if len(backlog.image_ids) <= _MAX_LISTED_IMAGES else None
    return start_job(
        project, MEASURE_JOB, author=author, images=image_ids, identity=backlog.config_provenance
    )
