"""The embedding of every sample of a project, cached until its images, mosaics or settings change."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from zlib import crc32

import numpy as np

from cellqc import registry
from cellqc.classification.dataset import DatasetRow
from cellqc.core.cache import build_cache_key
from cellqc.core.errors import InsufficientLabelsError
from cellqc.core.filesystem import write_atomically
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.types import MACHINE_AUTHOR
from cellqc.cultures.clones.fragments import is_fragment
from cellqc.estimators import embedding as embeddings
from cellqc.estimators.active_learning import select_check_rows
from cellqc.estimators.embedding import Embedding, create_embedder
from cellqc.estimators.projection import project_to_2d
from cellqc.extraction.provenance import build_recipe_provenance
from cellqc.extraction.recipes import encode_recipe
from cellqc.io.region import ObjectMask
from cellqc.metadata.groups import merge_groups
from cellqc.services.inputs.project_data import build_project_dataset
from cellqc.services.labeling.specimens import find_colony_mosaics, select_labeling_units
from cellqc.services.labeling.starter import update_starter_predictions
from cellqc.services.projects.settings import get_load_settings, get_project_recipe
from cellqc.services.specimens.membership import get_indexed_layouts, get_membership_token
from cellqc.services.specimens.update import update_specimens
from cellqc.storage.project import Project


@dataclass(frozen=True, eq=False)
class SamplePool:
    """Arrays have a row per sample. `check_rows` are reserved for blind validation, in the order to
    present them. A mosaic that is labeled as a whole has one row, under the smallest sample id of its fields.
    """

    sample_ids: np.ndarray
    groups: np.ndarray
    check_rows: np.ndarray
    embedding: Embedding
    # The rows of objects that are too small or truncated to grade. They are never queued.
    fragment_rows: np.ndarray
    # The sample ids of each mosaic's fields, in ascending order, by the first of them.
    mosaics: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    @property
    def item_noun(self) -> str:
        return "specimen" if self.mosaics else "image"

    def get_field_ids(self, sample_id: int) -> tuple[int, ...]:
        """Return the samples that an answer for `sample_id` labels, starting with `sample_id` itself."""
        return self.mosaics.get(sample_id, (sample_id,))

    def expand_sample_ids(self, sample_ids: Iterable[int]) -> list[int]:
        return [field_id for sample_id in sample_ids for field_id in self.get_field_ids(sample_id)]

    @cached_property
    def pool_id_by_field_id(self) -> dict[int, int]:
        """Maps every sample id to the id that represents it in `sample_ids`."""
        return {
            field_id: sample_id
            for sample_id in self.row_by_sample_id
            for field_id in self.get_field_ids(sample_id)
        }

    @cached_property
    def row_by_sample_id(self) -> dict[int, int]:
        return {sample_id: row for row, sample_id in enumerate(self.sample_ids.tolist())}

    @cached_property
    def projection_2d(self) -> np.ndarray:
        return project_to_2d(self.embedding.points)


def compute_pool_key(project: Project) -> str:
    """Return a hash of the pool's inputs. Labels are not among them, so an unusable image stays in the
    pool.
    """
    recipe = get_project_recipe(project)
    images_digest = project.samples.get_change_token()
    feature_provenance = build_recipe_provenance(recipe, get_load_settings(project))
    return build_cache_key(
        images_digest,
        feature_provenance,
        encode_recipe(recipe),
        project.settings.groups,
        embeddings.EMBEDDING_VERSION,
        get_membership_token(project),
    )


def _get_pool_path(project: Project, key: str) -> Path:
    return project.directory / "pool" / f"{key}.npz"


def prepare_pool(project: Project, progress: ProgressCallback = ignore_progress) -> dict[str, list[str]]:
    """Compute and store the pool, with a row for each field or object."""
    update_specimens(project, MACHINE_AUTHOR, progress)
    path, recipe = _get_pool_path(project, compute_pool_key(project)), get_project_recipe(project)
    if not project.samples.count_images():
        raise InsufficientLabelsError("Add images to the project first.")
    dataset = build_project_dataset(project, recipe, progress, keep_unlabeled=True, keep_unusable=True)
    progress("Finding similar images", 0, 1)
    embedding = create_embedder(recipe, dataset.features.blocks).fit_transform(dataset.features.values)
    # Content hash order is pseudorandom, and stable as images are added.
    content_hashes = [
        crc32(f"{row.properties.fingerprint if row.properties else ''}{row.title}".encode())
        for row in dataset.rows
    ]
    has_colony_samples = (
        recipe.regions is not None and registry.get_segmenter(recipe.regions.name).object_type == "colonies"
    )
    fragment_rows = np.flatnonzero([has_colony_samples and _is_fragment(row) for row in dataset.rows])
    shuffled_rows = np.argsort(content_hashes)
    image_ids = {
        sample.id: sample.image_id
        for sample in project.samples.list_by_ids(row.sample_id or 0 for row in dataset.rows)
    }
    layouts = get_indexed_layouts(project, [image_ids.get(row.sample_id or 0) for row in dataset.rows])
    overlapping_rows = [(layout.members[0], row) for layout in layouts for row in layout.members[1:]]
    mosaic_indices = np.full(len(dataset.rows), -1)
    for index, layout in enumerate(find_colony_mosaics(project, dataset, layouts, progress)):
        mosaic_indices[list(layout.members)] = index
    update_starter_predictions(project, recipe, dataset, progress)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        sample_ids = np.array([row.sample_id for row in dataset.rows])
        np.savez(
            file,
            samples=sample_ids,
            groups=merge_groups(dataset.groups, overlapping_rows) if overlapping_rows else dataset.groups,
            check_order=shuffled_rows[~np.isin(shuffled_rows, fragment_rows)],
            mosaic_indices=mosaic_indices,
            fragments=fragment_rows,
            points=embedding.points,
            kernel=embedding.kernel_features,
            compact=embedding.compact_features,
            nearest=embedding.neighbor_indices,
        )
    for outdated_path in set(path.parent.glob("*.npz")) - {path}:
        outdated_path.unlink(missing_ok=True)
    return {"notes": dataset.exclusion_notes}


def _is_fragment(row: DatasetRow) -> bool:
    return bool(
        row.mask_bytes
        and row.properties
        and is_fragment(ObjectMask.from_bytes(row.mask_bytes), row.properties.shape)
    )


@lru_cache(maxsize=2)
def _load_pool(path: Path, mosaics: tuple[tuple[int, ...], ...]) -> SamplePool:
    """Load the pool, and merge the rows of each of `mosaics`, which are ascending sample ids."""
    with np.load(path) as arrays:
        embedding = Embedding(
            points=arrays["points"],
            kernel_features=arrays["kernel"],
            compact_features=arrays["compact"],
            neighbor_indices=arrays["nearest"],
        )
        sample_ids, groups, check_order, fragment_rows = (
            arrays[name] for name in ("samples", "groups", "check_order", "fragments")
        )
    row_by_sample_id = {sample_id: row for row, sample_id in enumerate(sample_ids.tolist())}
    is_retained = np.ones(len(sample_ids), bool)
    for field_ids in mosaics:
        rows = [row_by_sample_id[sample_id] for sample_id in field_ids]
        is_retained[rows[1:]] = False
        for values in (embedding.points, embedding.kernel_features, embedding.compact_features):
            values[rows[0]] = values[rows].mean(axis=0)
        embedding.points[rows[0]] /= np.linalg.norm(embedding.points[rows[0]])
    new_rows = np.cumsum(is_retained) - 1
    return SamplePool(
        sample_ids[is_retained],
        groups[is_retained],
        # A mosaic has one position in the order, so its number of fields does not affect its selection.
        select_check_rows(new_rows[check_order[is_retained[check_order]]]),
        embedding.select_rows(np.flatnonzero(is_retained)) if mosaics else embedding,
        new_rows[fragment_rows],
        {field_ids[0]: field_ids for field_ids in mosaics},
    )


@lru_cache(maxsize=2)
def _load_mosaics(path: Path) -> list[list[int]]:
    with np.load(path) as arrays:
        sample_ids, mosaic_indices = arrays["samples"], arrays["mosaic_indices"]
    return [sample_ids[mosaic_indices == index].tolist() for index in range(mosaic_indices.max() + 1)]


def find_pool(project: Project, by_specimen: bool = True) -> SamplePool | None:
    """Return the pool if it is prepared. Unless `by_specimen`, every field of a mosaic has its own row."""
    path = _get_pool_path(project, compute_pool_key(project))
    if not path.exists():
        return None
    return _load_pool(path, select_labeling_units(project, _load_mosaics(path)) if by_specimen else ())


def ensure_pool(project: Project, progress: ProgressCallback = ignore_progress) -> SamplePool:
    """Return the pool, first computing and storing it if `find_pool` has none. That reads every new image."""
    while (pool := find_pool(project)) is None:
        prepare_pool(project, progress)
    return pool
