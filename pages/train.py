"""The Train page: train a model from labeled images, and read its model card."""

import streamlit as st

from cellqc.services.training.preview import has_labels_newer_than_model
from cellqc.ui.common.page import show_page
from cellqc.ui.common.session import handle_errors
from cellqc.ui.train.candidate_model import show_candidate_model
from cellqc.ui.train.form import show_training_form
from cellqc.ui.train.models import show_models

with show_page("Train") as project:
    # The next task is shown first: a choice between two models, training on new labels, or the model card.
    with st.container():
        has_candidate_model = show_candidate_model(project)
    upper_container, lower_container = st.container(), st.container()
    is_training_first = has_labels_newer_than_model(project) and not has_candidate_model
    with upper_container if is_training_first else lower_container, handle_errors():
        show_training_form(project)
    with lower_container if is_training_first else upper_container, handle_errors():
        show_models(project)
