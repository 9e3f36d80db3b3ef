"""The intermediate images of a recipe's descriptors, for those that have a view in the registry."""

from collections.abc import Callable

import streamlit as st

from cellqc import registry
from cellqc.io.region import Region
from cellqc.registry import Recipe


def show_descriptor_views(recipe: Recipe, open_region: Callable[[], Region]) -> None:
    """Show each descriptor's view. `open_region` is called only for a descriptor that has one."""
    for descriptor in recipe.descriptors:
        if view := registry.get_entries("view").get(descriptor.name):
            images = view.load()(open_region(), **registry.resolve_part("descriptor", descriptor)[1])
            st.markdown(f"**{view.title}**")
            for column, (caption, image) in zip(st.columns(len(images)), images.items(), strict=True):
                column.image(image, caption, width="stretch", output_format="PNG")
