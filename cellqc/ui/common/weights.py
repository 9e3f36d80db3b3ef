"""The notice about the encoder's download, and the offline alternatives."""

import streamlit as st

from cellqc.core.errors import WeightsUnavailableError
from cellqc.core.job_types import Job
from cellqc.core.record_types import ModelRecord
from cellqc.extraction.recipes import list_required_encoders
from cellqc.services.inputs.importing import parse_user_path
from cellqc.services.jobs import resume_job
from cellqc.services.projects import Project
from cellqc.services.projects.settings import get_project_recipe, update_settings
from cellqc.services.training.models import open_model
from cellqc.ui.common.session import get_author, handle_errors


def show_weights_notice(project: Project, job: Job | None, model: ModelRecord | None = None) -> None:
    """Show the notice if an encoder is missing. `job` is the latest job that uses `model`, or the
    project's recipe if `model` is None.
    """
    has_failed = job is not None and job.has_failed_with(WeightsUnavailableError)
    if model and not has_failed:
        return
    recipe = open_model(project, model).recipe if model else get_project_recipe(project)
    missing_encoders = [encoder for encoder in list_required_encoders(recipe) if not encoder.is_installed()]
    if not missing_encoders or (job and job.active):
        return
    megabytes = sum(encoder.download_megabytes for encoder in missing_encoders)
    st.caption(
        f"The first run downloads the image encoder ({megabytes} MB) from huggingface.co. No image leaves this computer."
    )
    if not (job and has_failed):
        return
    if not model and st.button(
        "Use the texture recipe instead", help="It needs no download, and is usually less accurate."
    ):
        update_settings(project, author=get_author(), recipe="texture")
        resume_job(project, job, get_author())
        st.rerun()
    if weights_directory := st.text_input("No internet? Give the folder that holds model.safetensors"):
        with handle_errors():
            missing_encoders[0].install(parse_user_path(weights_directory))
            resume_job(project, job, get_author())
            st.rerun()
