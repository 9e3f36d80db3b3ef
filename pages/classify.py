"""The Classify page: add images, and see each one's masks, measurements and grade."""

import streamlit as st

from cellqc.services.jobs import is_grading
from cellqc.ui.classify.batch import get_current_batch, show_batch, show_batch_menu
from cellqc.ui.classify.intake import poll_batch_results, show_batch_input
from cellqc.ui.classify.review import is_reviewing, show_review
from cellqc.ui.common.page import show_page

with show_page("Classify") as project:
    batch, is_busy = get_current_batch(project), is_grading(project)
    if batch:
        show_batch_menu(project, batch, is_busy)
    if batch and is_reviewing(batch):
        show_review(project, batch)
    else:
        show_batch_input(project, is_busy)
        if is_busy:
            poll_batch_results(project, batch)
        if batch:
            show_batch(project, batch, is_in_progress=is_busy)
        elif not is_busy:
            st.info(
                "Add a folder of photographs. CellQC outlines the cells and measures them, with no teaching."
            )
