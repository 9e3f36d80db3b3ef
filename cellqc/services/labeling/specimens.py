"""The mosaics that are labeled as a whole."""

from collections.abc import Sequence

from cellqc.classification.dataset import Dataset
from cellqc.core.progress import ProgressCallback
from cellqc.extraction.cell_maps import load_cell_maps
from cellqc.features.normalization import computes_field_tokens
from cellqc.features.specimen import form_specimens
from cellqc.registration.mosaic import MosaicLayout
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.labeling.previews import load_specimen_thumbnail
from cellqc.services.projects.settings import get_project_recipe
from cellqc.storage.project import Project


def find_colony_mosaics(
    project: Project, dataset: Dataset, layouts: Sequence[MosaicLayout], progress: ProgressCallback
) -> list[MosaicLayout]:
    """Return those of `layouts`, whose members are rows of `dataset`, that show one colony in several images.

    Their previews are cached as a side effect. The result is empty for a recipe that does not segment its
    fields, because a tile scan then cannot be distinguished from a colony.
    """
    recipe, cache = get_project_recipe(project), get_feature_cache(project.workspace_directory)
    candidates, colony_layouts = [layout for layout in layouts if len(layout.members) > 1], []
    for completed_count, layout in enumerate(candidates):
        progress("Stitching colonies", completed_count, len(candidates))
        if not all(computes_field_tokens(recipe, shape) for shape in layout.field_shapes):
            continue
        rows = [dataset.rows[member] for member in layout.members]
        cell_maps = load_cell_maps(
            [row.source for row in rows if row.source], recipe, dataset.load_settings, cache
        )
        if len(form_specimens(layout, dict(zip(layout.members, cell_maps, strict=True)))) == 1:
            colony_layouts.append(layout)
            load_specimen_thumbnail(project, sorted(row.sample_id or 0 for row in rows))
    return colony_layouts


def select_labeling_units(project: Project, mosaics: Sequence[Sequence[int]]) -> tuple[tuple[int, ...], ...]:
    """Return the ascending sample ids that one answer labels, for each of `mosaics` whose labels agree.

    A field that is marked unusable is excluded from its mosaic, unless all its fields are.
    """
    if not mosaics:
        return ()
    labels, units = (
        project.labels.get_answers(field_id for field_ids in mosaics for field_id in field_ids),
        [],
    )
    for field_ids in mosaics:
        unusable_ids = {
            field_id for field_id in field_ids if field_id in labels and labels[field_id].unusable
        }
        unit = sorted(set(field_ids) - unusable_ids or field_ids)
        if len(unit) > 1 and len({labels[field_id].name for field_id in unit if field_id in labels}) <= 1:
            units.append(tuple(unit))
    return tuple(units)
