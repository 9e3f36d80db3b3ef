"""Rows of captioned thumbnails."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape

import streamlit as st

from cellqc.evaluation.comparison.record import ComparisonPredictions
from cellqc.reports.captions import shorten_file_names
from cellqc.services.inputs.previews import load_thumbnails
from cellqc.services.projects import Project

_MAX_THUMBNAILS = 12
_STYLE = """<style>
.strip {display: grid; grid-template-columns: repeat(auto-fill, minmax(var(--side), 1fr)); gap: 0 6px}
.strip.one-row {grid-template-rows: auto; grid-auto-rows: 0; overflow: hidden}
.strip figure {margin: 0 0 6px; min-width: 0; overflow: hidden}
.strip img {width: 100%; aspect-ratio: 4 / 3; object-fit: contain; background: #16181c; border-radius: 4px; display: block}
.strip figcaption {font-size: 0.8rem; line-height: 1.25; overflow-wrap: anywhere}
</style>"""


def show_thumbnail_strip(
    project: Project,
    names: Mapping[int, str],
    captions: Mapping[int, Sequence[str]] | None = None,
    *,
    min_width: int = 150,
    single_row: bool = False,
) -> None:
    """Show a thumbnail for each sample id in `names`, at least `min_width` pixels wide, above its
    plain-text `captions`.
    """
    figures_html = "".join(
        f'<figure><img src="data:image/jpeg;base64,{b64encode(jpeg).decode()}" alt="{escape(names[sample_id])}" '
        f'title="{escape(names[sample_id])}"><figcaption>{"<br>".join(map(escape, (captions or {}).get(sample_id, ())))}'
        "</figcaption></figure>"
        for sample_id, jpeg in load_thumbnails(project, list(names)).items()
    )
    st.html(
        f'{_STYLE}<div class="strip{" one-row" * single_row}" style="--side: {min_width}px">{figures_html}</div>'
    )


def show_graded_samples(
    project: Project,
    predictions: ComparisonPredictions,
    sample_indices: list[int],
    rows: list[dict[str, str]],
) -> None:
    """Show the first samples in `sample_indices` as thumbnails, and all of them as the table `rows`."""
    sample_ids = [predictions.sample_ids[index] for index in sample_indices[:_MAX_THUMBNAILS]]
    rows_by_sample_id = {
        sample_id: row for sample_id, row in zip(sample_ids, rows, strict=False) if sample_id is not None
    }
    names = {sample_id: row["Image"] for sample_id, row in rows_by_sample_id.items()}
    captions = {
        sample_id: [*(f"{heading}: {grade}" for heading, grade in list(row.items())[1:]), name]
        for (sample_id, row), name in zip(
            rows_by_sample_id.items(),
            shorten_file_names([name.rpartition("/")[2] for name in names.values()], 22),
            strict=True,
        )
    }
    if rows_by_sample_id:
        show_thumbnail_strip(project, names, captions)
    if len(rows) > len(rows_by_sample_id):
        with st.expander(f"List all {len(rows):,}", expanded=not rows_by_sample_id):
            st.dataframe(rows, hide_index=True)
