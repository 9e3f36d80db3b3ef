"""A gallery of clickable image cards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import streamlit as st

from cellqc.reports.captions import shorten_file_names
from cellqc.ui.common.text import escape_markdown

# Columns have equal widths at any window size, and the button's click area covers the whole card.
_STYLE = """<style>
.st-key-gallery {display: grid; grid-template-columns: repeat(auto-fill, minmax(205px, 1fr)); gap: 0.7rem; align-items: start}
.st-key-gallery [class*=st-key-card] {position: relative; row-gap: 0.1rem !important}
.st-key-gallery img {aspect-ratio: 4 / 3; object-fit: contain; background: #16181c}
.st-key-gallery [data-testid=stElementToolbar] {display: none}
.st-key-gallery [data-testid=stMarkdownContainer] {margin: 0}
.st-key-gallery p {margin: 0; font-size: 0.87rem; line-height: 1.3}
.st-key-gallery [class*=st-key-open] {position: static}
.st-key-gallery button {min-height: 0; color: #5c6370}
.st-key-gallery button::after {content: ""; position: absolute; inset: 0}
</style>"""


@dataclass(frozen=True)
class Card:
    """One gallery entry. `lines` are Markdown."""

    key: int
    name: str
    jpeg: bytes | None
    lines: list[str]


def show_cards(cards: Sequence[Card], on_open: Callable[[int], None]) -> None:
    """Show `cards` as a grid. `on_open` is called with the key of the clicked card."""
    st.html(_STYLE)
    with st.container(key="gallery"):
        for card, caption in zip(cards, shorten_file_names([card.name for card in cards]), strict=True):
            with st.container(key=f"card-{card.key}"):
                if card.jpeg:
                    st.image(card.jpeg, width="stretch", output_format="JPEG")
                st.markdown("  \n".join(filter(str.strip, card.lines)))
                st.button(
                    escape_markdown(caption),
                    f"open-{card.key}",
                    on_click=on_open,
                    args=(card.key,),
                    type="tertiary",
                )
