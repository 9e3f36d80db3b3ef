"""The Label page: labeling by active learning."""

import streamlit as st

from cellqc.services.projects.images import count_images
from cellqc.ui.common.inputs import show_import_form
from cellqc.ui.common.page import show_page
from cellqc.ui.label import agreement, classes, label_check, machine, queue, similarity
from cellqc.ui.label.pool_preparation import require_pool, show_excluded_images
from cellqc.ui.label.views import show_view_menu

VIEWS = {
    "queue": queue.show_queue,
    "classes": classes.show_classes,
    "audit": label_check.show_label_check,
    "machine": machine.show_machine_labels,
    "map": similarity.show_similarity_map,
    "people": agreement.show_agreement,
}

with show_page("Label") as project:
    if not count_images(project):
        st.write("Bring your images, labelled or not. You label a few dozen, and CellQC learns the rest.")
        show_import_form(project)
    elif (view := show_view_menu()) == "images":
        show_import_form(project)
        show_excluded_images(project)
    elif pool := require_pool(project):
        VIEWS[view](project, pool)
