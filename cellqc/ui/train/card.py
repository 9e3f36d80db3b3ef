"""The model card."""

from dataclasses import replace

import plotly.graph_objects as go
import streamlit as st

from cellqc.classification.expected_performance import estimate_performance
from cellqc.classification.model import Model
from cellqc.core.record_types import ModelRecord
from cellqc.reports import card as card_text
from cellqc.reports.charts import apply_figure_style, plot_confusion_matrix
from cellqc.reports.colors import BLUE, REVIEW, VERMILION
from cellqc.services.grading.review import compute_weekly_agreement
from cellqc.services.projects import Project
from cellqc.services.training.card import (
    apply_current_class_names,
    describe_outdated_card,
    rename_target_classes,
)
from cellqc.services.training.models import change_model_targets, open_model
from cellqc.services.training.train import allow_confounders
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import escape_markdown, format_count

_CRITICAL_ERROR_TARGETS = (0.05, 0.03, 0.02, 0.01, 0.005)
_MAX_CLASSES_SHOWN, _EXAMPLE_WIDTH_PIXELS = 4, 100


def show_model_card(project: Project, saved_model: ModelRecord) -> None:
    model = apply_current_class_names(project, saved_model.id, open_model(project, saved_model))
    if outdated_text := describe_outdated_card(project, saved_model, model):
        st.warning(escape_markdown(outdated_text))
    scores, performance = card_text.get_graded_unit_scores(model), estimate_performance(model)
    if model.synthetic:
        st.info(card_text.SYNTHETIC_MODEL_NOTICE)
    if model.awaits_confirmation:
        _show_confounders(project, saved_model, model)
        st.write(escape_markdown(card_text.describe_accuracy(model, performance)))
    else:
        st.write(
            escape_markdown(
                f"{card_text.describe_review_rate(performance)} {card_text.describe_accuracy(model, performance)}"
            )
        )
        for confounder in model.card.image_confounders:
            st.caption(
                escape_markdown(
                    f"{card_text.describe_confounder(confounder)} A person confirmed that this is meant."
                )
            )
    for warning in filter(None, [*card_text.describe_metadata_confounders(model), performance.warning]):
        st.warning(escape_markdown(warning))
    table_column, chart_column = st.columns(2, gap="large")
    with table_column:
        st.markdown(
            f"**Each class, on {'specimens' if performance.by_specimen else 'images'} it had not seen**"
        )
        table = {
            "Class": model.classes,
            "Labels tested": card_text.count_tested_labels(model),
            "Found (95% interval)": list(
                map(card_text.format_with_interval, scores.tpr, scores.tpr_intervals)
            ),
            "Wrong, not reviewed": [
                f"{error_rate:.1%}" for error_rate in performance.class_error_rates.values()
            ],
        }
        st.dataframe(table, hide_index=True)
        with st.expander("How it was trained and tested"):
            st.caption(escape_markdown(card_text.describe_training_data(model)))
        if untested_text := card_text.describe_untested_labels(model):
            st.caption(untested_text)
        for note in model.card.notes:
            st.caption(escape_markdown(note))
    chart_column.plotly_chart(
        plot_confusion_matrix(scores.confusion, model.classes), key=f"confusion-{saved_model.id}"
    )
    if (expander := st.expander("Guard against one mistake", key="feared", on_change="rerun")).open:
        with expander:
            _show_critical_error_form(project, saved_model, model)
    _show_spot_checks(project, saved_model)


def _show_confounders(project: Project, saved_model: ModelRecord, model: Model) -> None:
    for confounder in model.card.image_confounders:
        st.warning(
            escape_markdown(
                f"{card_text.describe_confounder(confounder)} {card_text.AWAITING_CONFIRMATION_NOTICE}"
            )
        )
        # The classes at the two ends of the range show the difference best.
        class_indices = sorted(range(len(model.classes)), key=confounder.class_medians.__getitem__)
        shown_indices = (
            class_indices
            if len(class_indices) <= _MAX_CLASSES_SHOWN
            else [*class_indices[:2], *class_indices[-2:]]
        )
        for column, class_index in zip(
            st.columns(len(shown_indices), gap="medium"), shown_indices, strict=True
        ):
            column.markdown(
                f"**{escape_markdown(model.classes[class_index])}**: {card_text.describe_typical_value(confounder, class_index)}"
            )
            relative_size = (
                confounder.class_medians[class_index] / max(confounder.class_medians)
                if confounder.kind == "size"
                else 1
            )
            example_jpegs = [
                model.thumbnails[row]
                for row in confounder.example_rows[class_index]
                if row in model.thumbnails
            ]
            column.image(example_jpegs, width=max(24, round(_EXAMPLE_WIDTH_PIXELS * relative_size)))
    st.write("Photograph every class in the same way and train again. If the difference is real, confirm it.")
    if st.button("This difference is meant: grade with this model", key=f"confirm-{saved_model.id}"):
        allow_confounders(project, saved_model, get_author())
        st.rerun()


def _show_critical_error_form(project: Project, saved_model: ModelRecord, model: Model) -> None:
    class_names = model.classes
    default_pair = (
        model.targets.feared
        if model.targets.feared and set(model.targets.feared) <= set(class_names)
        else (class_names[0], class_names[-1])
    )
    true_column, predicted_column, rate_column = st.columns(3)
    true_class = true_column.selectbox("An image that is", class_names, class_names.index(default_pair[0]))
    other_classes = [name for name in class_names if name != true_class]
    predicted_class = predicted_column.selectbox(
        "must not pass as",
        other_classes,
        other_classes.index(default_pair[1]) if default_pair[1] in other_classes else 0,
    )
    error_rates = sorted({*_CRITICAL_ERROR_TARGETS, model.targets.feared_error}, reverse=True)
    selected_rate = rate_column.select_slider(
        "more often than", error_rates, model.targets.feared_error, "{:.1%}".format
    )
    targets_by_rate = {
        rate: replace(model.targets, feared=(true_class, predicted_class), feared_error=rate)
        for rate in error_rates
    }
    performance_by_rate = {
        rate: estimate_performance(model, targets) for rate, targets in targets_by_rate.items()
    }
    rate_labels = [f"{rate:.1%}" for rate in error_rates]
    figure = go.Figure(
        [
            go.Bar(
                x=rate_labels,
                y=[performance.review_fraction for performance in performance_by_rate.values()],
                name="All images: sent to review",
                marker_color=REVIEW,
            ),
            go.Bar(
                x=rate_labels,
                y=[performance.critical_error_rate for performance in performance_by_rate.values()],
                name="This class: slips through",
                marker_color=VERMILION,
            ),
        ]
    ).update_traces(texttemplate="%{y:.1%}", textposition="outside", cliponaxis=False)
    figure.update_layout(xaxis={"title": "Limit", "type": "category"}, yaxis_tickformat=".0%")
    st.plotly_chart(apply_figure_style(figure, 240))
    selected_performance = performance_by_rate[selected_rate]
    st.write(
        escape_markdown(
            f"{card_text.describe_review_rate(selected_performance)} In tests, {selected_performance.critical_error_rate:.1%} of {true_class} passed as {predicted_class}."
        )
    )
    if selected_performance.warning:
        st.caption(escape_markdown(selected_performance.warning))
    if st.button("Grade with this limit", disabled=targets_by_rate[selected_rate] == model.targets):
        stored_names = dict(zip(class_names, open_model(project, saved_model).classes, strict=True))
        targets = rename_target_classes(targets_by_rate[selected_rate], stored_names)
        change_model_targets(project, saved_model, targets, get_author())
        st.rerun()


def _show_spot_checks(project: Project, saved_model: ModelRecord) -> None:
    counts_by_week = compute_weekly_agreement(project, saved_model.id)
    if not counts_by_week:
        return
    agreed_count, total_count = (
        sum(week_counts[index] for week_counts in counts_by_week.values()) for index in (0, 1)
    )
    st.markdown(
        f"**Blind spot checks:** people agreed with {agreed_count:,} of {format_count(total_count, 'automatic grade')} ({agreed_count / total_count:.0%})."
    )
    figure = go.Figure(
        go.Bar(
            x=list(counts_by_week),
            y=[week_agreed / week_total for week_agreed, week_total in counts_by_week.values()],
            text=[f"{week_agreed} of {week_total}" for week_agreed, week_total in counts_by_week.values()],
            marker_color=BLUE,
        )
    )
    figure.update_layout(
        xaxis={"title": "Week beginning", "type": "category"}, yaxis={"tickformat": ".0%", "range": [0, 1]}
    )
    st.plotly_chart(apply_figure_style(figure, 220))
