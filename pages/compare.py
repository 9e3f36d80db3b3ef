"""The Compare page: evaluates saved models and methods against one another."""

from cellqc.ui.common.page import get_title_row, show_page
from cellqc.ui.compare import curves, measurements, members, methods, models

VIEWS = {
    "Our models": models.show_model_comparison,
    "Methods": methods.show_method_comparison,
    "Learning curves": curves.show_learning_curves,
    "Measurements": measurements.show_separation,
    "Ensemble members": members.show_ensemble_members,
}

with show_page("Compare") as project:
    view = get_title_row().segmented_control(
        "View",
        VIEWS,
        default="Our models",
        required=True,
        key="view",
        bind="query-params",
        label_visibility="collapsed",
    )
    VIEWS[view](project)
