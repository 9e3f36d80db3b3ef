"""The editor of the rule that grades by thresholds on the differentiated fraction."""

import streamlit as st

from cellqc.core.record_types import Batch
from cellqc.services.grading.batch_jobs import start_regrading
from cellqc.services.grading.threshold_rule import (
    ThresholdRule,
    activate_rule,
    can_grade_by_rule,
    get_active_rule,
    get_project_rule,
)
from cellqc.services.jobs import is_grading
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_names
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown


def show_rule_popover(project: Project, batch: Batch | None = None) -> None:
    """Show the popover that edits the rule. Applying the rule regrades `batch` and grades every later
    batch.

    Nothing is shown until the project's segmenter has a differentiated class.
    """
    current_rule = get_active_rule(project)
    if not (current_rule or can_grade_by_rule(project)):
        return
    # A new key closes the popover after a change, and makes a second click a no-op.
    key = f"rule-{batch and batch.id}-{current_rule}"
    with st.popover("Change the rule" if current_rule else "Grade by differentiated share", key=key):
        st.write("Each field is graded by how much of its cells have differentiated. This needs no labels.")
        rule = _show_rule_editor(project, get_project_rule(project), key)
        st.caption(
            escape_markdown(
                f"The rule is: {rule.description}. A field that the map is unsure of goes to review."
            )
        )
        label = "Grade this batch and later ones" if batch else "Grade later batches by this rule"
        with handle_errors():
            if st.button(label, f"{key}-use", type="primary", disabled=is_grading(project)):
                activate_rule(project, rule, get_author())
                if batch:
                    st.session_state["batch"] = start_regrading(project, batch, get_author()).id
                st.rerun()
            if current_rule and st.button("Stop grading by the rule", f"{key}-stop", type="tertiary"):
                activate_rule(project, None, get_author())
                st.rerun()


def _show_rule_editor(project: Project, rule: ThresholdRule, key: str) -> ThresholdRule:
    class_names = list(dict.fromkeys([*get_class_names(project), *rule.grades]))
    grades, thresholds = [], []
    for index, grade in enumerate(rule.grades):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            is_last = index == len(rule.thresholds)
            title = "Above that" if is_last else "Next grade" if index else "Best grade"
            grades.append(
                st.selectbox(
                    title, class_names, class_names.index(grade), key=f"{key}-grade-{index}", width=170
                )
            )
            if not is_last:
                percent = st.number_input(
                    "Up to (%)" if index else "Under (%)",
                    0.0,
                    100.0,
                    100 * rule.thresholds[index],
                    1.0,
                    "%g",
                    key=f"{key}-limit-{index}",
                    width=150,
                )
                thresholds.append(round(percent / 100, 6))
    return ThresholdRule(tuple(grades), tuple(thresholds))
