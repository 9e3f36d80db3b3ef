"""The Clones page: colonies ranked for picking, with a shortlist and a printable map."""

import streamlit as st

from cellqc.services.cultures.clones import CloneCandidates, has_colonies
from cellqc.services.cultures.well_summaries import remeasure_images
from cellqc.ui.classify.measurement_widgets import ensure_measured
from cellqc.ui.clones.board import show_board
from cellqc.ui.clones.scope import show_scope_menu
from cellqc.ui.common.page import show_page
from cellqc.ui.common.progress import show_progress_bar
from cellqc.ui.common.session import get_author

with show_page("Clones") as project:
    if not has_colonies(project):
        st.info("Clones ranks stem-cell colonies for picking. This project measures something else.")
    elif (scope := show_scope_menu(project)) is None:
        st.info("There are no images yet. Add some, and their colonies are ranked for picking.")
        st.page_link("pages/classify.py", label="Add images", icon=":material/upload:")
    else:
        with st.container():
            with show_progress_bar() as progress:
                clones = CloneCandidates(project, scope.image_ids)
                if clones.stale_image_ids:
                    remeasure_images(project, clones.stale_image_ids, get_author(), progress)
                    clones = CloneCandidates(project, scope.image_ids)
                table = clones.build_table(progress)
            is_measured = ensure_measured(project, clones.image_ids)
        if not table.empty:
            show_board(clones, table, scope.title)
        elif is_measured:
            st.info("No colony large enough to judge was found in these images.")
