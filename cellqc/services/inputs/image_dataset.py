"""Labeled images from any source, convertible to a `Dataset` for any recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cellqc.classification.dataset import UNLABELED, Dataset, DatasetRow
from cellqc.classification.specimen_dataset import group_by_mosaic
from cellqc.core.cache import DiskCache
from cellqc.core.environment import get_workspace_directory
from cellqc.core.errors import InsufficientLabelsError, InvalidParameterError, InvalidTableError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.extractor import ExtractedFeatures, find_required_layouts, iter_extracted_features
from cellqc.extraction.mosaic_features import select_mosaic_descriptors
from cellqc.features.matrix import FeatureMatrix
from cellqc.io.discovery import discover_images, get_natural_sort_key
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.metadata.feature_csv import TABLE_SUFFIXES, FeatureTable, is_table, read_feature_csv
from cellqc.metadata.groups import Grouping, find_groups
from cellqc.metadata.labels import DiscoveredLabels, find_labels
from cellqc.metadata.table_matching import format_list
from cellqc.metadata.well_locations import parse_locations
from cellqc.registration.mosaic import MosaicLayout
from cellqc.registry import Recipe
from cellqc.services.inputs.overlaps import find_overlapping_rows
from cellqc.services.specimens.membership import select_members

# Grouping rules that put all images with the same value of this metadata key in one group.
METADATA_GROUPING_RULES = ("line", "passage", "operator", "plate")
_MAX_NOTE_COUNT = 10

# Takes a field's index and extracted features, and returns its rows, each with its label.
RowLabeler = Callable[[int, ExtractedFeatures], list[tuple[DatasetRow, str | None]]]


def get_feature_cache(workspace_directory: Path | None = None) -> DiskCache:
    return DiskCache((workspace_directory or get_workspace_directory()) / "cache")


def group_fields(
    names: Sequence[str],
    labels: Sequence[str | None],
    fingerprints: Sequence[str] | None,
    details: Sequence[dict[str, str]],
    grouping_rule: str,
    overlapping_pairs: Sequence[tuple[int, int]] = (),
) -> Grouping:
    key = grouping_rule.lower()
    if key not in METADATA_GROUPING_RULES:
        group_keys = [field_details.get("group", "") for field_details in details]
        return find_groups(
            names,
            labels,
            fingerprints,
            grouping_rule,
            group_keys if any(group_keys) else None,
            overlapping_pairs,
        )
    plates = [location.plate for location in parse_locations(names, details)] if key == "plate" else None
    group_keys = plates or [field_details.get(key, "") for field_details in details]
    if not all(group_keys):
        raise InvalidParameterError(
            f"{group_keys.count('')} of {len(group_keys)} images have no {key}, such as {names[group_keys.index('')]}. "
            f"Give it in a '{key}' column of the label table, or on the Plates page."
        )
    grouping = find_groups(names, labels, fingerprints, "auto", group_keys, overlapping_pairs)
    return Grouping(grouping.group_ids, f"Each {key} is held out whole: {grouping.group_count} groups.")


@dataclass(frozen=True, eq=False)
class ImageDataset:
    """Fields and their labels, before feature extraction."""

    name: str
    sources: list[ImageSource]
    label_rows: RowLabeler
    details: list[dict[str, str]]
    cache: DiskCache
    grouping_rule: str = "auto"
    load_settings: LoadSettings = DEFAULT_LOAD_SETTINGS
    notes: list[str] = field(default_factory=list)
    # Classes that come first, in this order.
    classes: Sequence[str] = ()
    keep_unlabeled: bool = False
    # If set, its features are used instead of any recipe's descriptors.
    feature_table: Dataset | None = None
    # Identical pixels with different labels are useless for training, but the label check needs them.
    keep_conflicting: bool = False
    # Returns a project's stored layouts of `sources`, or None to infer them from the pixels.
    get_stored_layouts: Callable[[], list[MosaicLayout] | None] | None = None

    def build_dataset(self, recipe: Recipe, progress: ProgressCallback = ignore_progress) -> Dataset:
        """Extract the features of `recipe`. Images for which extraction fails are excluded, with a note."""
        if self.feature_table is not None:
            return self.feature_table
        rows: list[DatasetRow] = []
        labels: list[str | None] = []
        vectors: list[np.ndarray] = []
        blocks, exclusion_notes = None, []
        layouts = self._find_layouts(recipe, progress)
        for index, extracted in enumerate(
            iter_extracted_features(self.sources, recipe, self.load_settings, self.cache, progress, layouts)
        ):
            if extracted.features is None:
                exclusion_notes.append(f"{extracted.source.name} was left out: {extracted.source.reason}")
            elif extracted.features.blocks != (blocks := blocks or extracted.features.blocks):
                exclusion_notes.append(
                    f"{extracted.source.name} was left out: its channels differ from the others'."
                )
            else:
                for (row, label), vector in zip(
                    self.label_rows(index, extracted), extracted.features.values, strict=True
                ):
                    if label or self.keep_unlabeled:
                        rows.append(row)
                        labels.append(label)
                        vectors.append(vector)
        if len(exclusion_notes) > _MAX_NOTE_COUNT:
            exclusion_notes[_MAX_NOTE_COUNT:] = [
                f"{len(exclusion_notes) - _MAX_NOTE_COUNT:,} more files were left out."
            ]
        if blocks is None and exclusion_notes:
            raise InsufficientLabelsError(f"No image could be used. {exclusion_notes[0]}")
        if blocks is None or not rows:
            raise InsufficientLabelsError(
                " ".join([_NO_LABELS_MESSAGE, *exclusion_notes[:2], *self.notes[:2]])
            )
        groups, grouping_summary = self._assign_groups(rows, labels, progress)
        resolved_labels, conflict_notes = _clear_conflicting_labels(rows, labels)
        selected_rows = [
            row_index for row_index, label in enumerate(resolved_labels) if label or self.keep_unlabeled
        ]
        if self.keep_conflicting:
            resolved_labels, conflict_notes, selected_rows = labels, [], list(range(len(rows)))
        if not selected_rows:
            raise InsufficientLabelsError(conflict_notes[0])
        classes, class_indices = _encode_labels(resolved_labels, self.classes)
        empty_class_notes = [
            f"Class {name!r} has no labelled images. Add some to grade it."
            for name in self.classes
            if name not in classes
        ]
        notes = [*self.notes, *conflict_notes, *empty_class_notes, *exclusion_notes]
        dataset = Dataset(
            rows,
            FeatureMatrix(np.stack(vectors), blocks),
            class_indices,
            classes,
            groups,
            grouping_summary,
            notes,
            self.load_settings,
            exclusion_notes=exclusion_notes,
        ).select_rows(np.array(selected_rows))
        # The fields of a mosaic share features, so no grouping rule may separate them.
        row_by_source = {row.index: row_index for row_index, row in enumerate(dataset.rows)}
        row_layouts = [
            select_members(layout, row_by_source)
            for layout in layouts
            if row_by_source.keys() & layout.members
        ]
        return group_by_mosaic(dataset, row_layouts) if row_layouts else dataset

    def _find_layouts(self, recipe: Recipe, progress: ProgressCallback) -> list[MosaicLayout]:
        if (
            self.get_stored_layouts
            and select_mosaic_descriptors(recipe)
            and (layouts := self.get_stored_layouts())
        ):
            return layouts
        return find_required_layouts(self.sources, recipe, self.load_settings, self.cache, progress)

    def _assign_groups(
        self, rows: list[DatasetRow], labels: list[str | None], progress: ProgressCallback
    ) -> tuple[np.ndarray, str]:
        """Return each row's group id, and a summary. All colonies or cells of a field share its group."""
        _, first_rows, field_by_row = np.unique(
            [row.index for row in rows], return_index=True, return_inverse=True
        )
        field_rows = [rows[first_row] for first_row in first_rows]
        grouping = group_fields(
            [row.name for row in field_rows],
            [labels[first_row] for first_row in first_rows],
            [row.properties.fingerprint for row in field_rows if row.properties],
            [self.details[row.index] for row in field_rows],
            self.grouping_rule,
            find_overlapping_rows(field_rows, self.load_settings, self.cache, progress),
        )
        return grouping.group_ids[field_by_row], grouping.summary


def _clear_conflicting_labels(
    rows: list[DatasetRow], labels: list[str | None]
) -> tuple[list[str | None], list[str]]:
    """Return `labels` with None wherever identical pixels have different labels, and a note that lists
    those.
    """
    # Imported lazily, because grading imports this module and does not need pandas.
    import pandas as pd

    content_keys = [
        (row.properties.fingerprint if row.properties else row.index, row.mask_bytes) for row in rows
    ]
    frame = pd.DataFrame({"pixels": content_keys, "label": labels, "name": [row.name for row in rows]})
    is_conflicting = frame.groupby("pixels", sort=False)["label"].transform("nunique") > 1
    if not is_conflicting.any():
        return labels, []
    duplicate_names = (
        frame[is_conflicting].groupby("pixels", sort=False)["name"].agg(" = ".join).unique().tolist()
    )
    note = (
        f"The same picture is in two classes, so it was left out: {format_list(duplicate_names, 3)}. "
        "Keep each such picture in one class."
    )
    return [
        None if is_excluded else label for label, is_excluded in zip(labels, is_conflicting, strict=True)
    ], [note]


_NO_LABELS_MESSAGE = (
    "There are no labelled images to learn from. Put each class's images in a folder named after it, end the file "
    "names with the label (colony1_good.png), or give a table of labels."
)


def _encode_labels(
    labels: Sequence[str | None], leading_classes: Sequence[str] = ()
) -> tuple[list[str], np.ndarray]:
    present_classes = {label for label in labels if label}
    classes = [
        name
        for name in dict.fromkeys([*leading_classes, *sorted(present_classes, key=_get_class_sort_key)])
        if name in present_classes
    ]
    index_by_class = {name: index for index, name in enumerate(classes)}
    return classes, np.array([index_by_class[label] if label else UNLABELED for label in labels], dtype=int)


def _get_class_sort_key(name: str) -> tuple[int, list[str | int]]:
    """Sort the standard grades from best to worst, followed by other names in natural order."""
    grades = ["good", "semigood", "bad"]
    return [*grades, name.lower()].index(name.lower()), get_natural_sort_key(name)


def build_rows(index: int, source: ImageSource, extracted: ExtractedFeatures) -> list[DatasetRow]:
    field_row = DatasetRow(extracted.source.name, index, 0, source, extracted.properties)
    return [
        replace(field_row, object_number=region, mask_bytes=object_mask)
        for region, object_mask in enumerate(extracted.object_masks, 1)
    ] or [field_row]


def open_image_dataset(
    data: str | Path,
    labels: str | Path | None = None,
    grouping_rule: str = "auto",
    load_settings: LoadSettings = DEFAULT_LOAD_SETTINGS,
    keep_unlabeled: bool = False,
) -> ImageDataset:
    """Open a directory or zip of labeled images, or a feature table.

    `labels` is the path of a label table, or comma-separated class names.
    """
    data, labels = Path(data).expanduser(), Path(labels) if labels else None
    if is_table(data):
        feature_table = _load_table_dataset(data, labels, grouping_rule, keep_unlabeled)
        return ImageDataset(
            data.name,
            [],
            lambda index, extracted: [],
            [],
            get_feature_cache(),
            grouping_rule,
            classes=feature_table.classes,
            feature_table=feature_table,
        )
    sources = discover_images([data], load_settings)
    discovered = find_labels(sources, labels)
    discovered.require_unambiguous()
    selected_indices = [
        source_index
        for source_index, source in enumerate(sources)
        if discovered.labels[source_index] or source.problem or keep_unlabeled
    ]
    selected_indices = [
        source_index
        for source_index in selected_indices
        if sources[source_index].problem != "skipped" or not _is_document(sources[source_index].path)
    ]
    selected_sources = [sources[source_index] for source_index in selected_indices]
    details = [
        discovered.details[source_index]
        | {"group": discovered.groups[source_index] if discovered.groups else ""}
        for source_index in selected_indices
    ]

    def label_rows(index: int, extracted: ExtractedFeatures) -> list[tuple[DatasetRow, str | None]]:
        return [
            (row, discovered.labels[selected_indices[index]])
            for row in build_rows(index, selected_sources[index], extracted)
        ]

    return ImageDataset(
        data.name,
        selected_sources,
        label_rows,
        details,
        get_feature_cache(),
        grouping_rule,
        load_settings,
        discovered.notes,
        _encode_labels([discovered.labels[source_index] for source_index in selected_indices])[0],
        keep_unlabeled,
    )


def _is_document(path: Path) -> bool:
    """Return whether `path` is a table or a Markdown file, which is skipped without a note."""
    return path.suffix.lower() in (*TABLE_SUFFIXES, ".md")


def _find_table_labels(table: FeatureTable, path: Path, labels: Path | None) -> DiscoveredLabels:
    """Return the table's label column or, as for the output of `cellqc features`, the labels of its file
    names.
    """
    if any(table.labels) and labels is None:
        return DiscoveredLabels(table.labels, "table", table.groups, [{} for _ in table.names])
    index_by_name = {name: index for index, name in enumerate(dict.fromkeys(table.names))}
    discovered = find_labels([ImageSource(name, path / name) for name in index_by_name], labels)
    discovered.require_unambiguous()
    if not any(discovered.labels):
        raise InvalidTableError(
            "A table of features needs a 'label' column, or a 'file' column whose folders or name endings are "
            "the labels, or a table of labels (--labels)."
        )
    file_indices = [index_by_name[name] for name in table.names]
    groups = (
        [discovered.groups[file_index] for file_index in file_indices] if discovered.groups else table.groups
    )
    return DiscoveredLabels(
        [discovered.labels[file_index] for file_index in file_indices],
        discovered.origin,
        groups,
        [discovered.details[file_index] for file_index in file_indices],
        discovered.notes,
    )


def _load_table_dataset(path: Path, labels: Path | None, grouping_rule: str, keep_unlabeled: bool) -> Dataset:
    table = read_feature_csv(path)
    discovered = _find_table_labels(table, path, labels)
    classes, class_indices = _encode_labels(discovered.labels)
    details = [
        row_details | {"group": group}
        for row_details, group in zip(
            discovered.details, discovered.groups or [""] * len(class_indices), strict=True
        )
    ]
    duplicate_ids = [
        str(duplicate_id) for duplicate_id in np.unique(table.values, axis=0, return_inverse=True)[1]
    ]
    # The rows of one file are its colonies or cells, and stay together under every rule.
    first_row_by_file: dict[tuple[str, str], int] = {}
    file_ids = [
        first_row_by_file.setdefault((name, details[row_index]["group"]), row_index)
        for row_index, name in enumerate(table.names)
    ]
    first_rows, file_by_row = np.unique(file_ids, return_inverse=True)
    grouping = group_fields(
        [table.names[row_index] for row_index in first_rows],
        [discovered.labels[row_index] for row_index in first_rows],
        [duplicate_ids[row_index] for row_index in first_rows],
        [details[row_index] for row_index in first_rows],
        grouping_rule,
    )
    unlabeled_count = int(np.sum(class_indices == UNLABELED))
    dataset = Dataset(
        [DatasetRow(name, index) for index, name in enumerate(table.names)],
        FeatureMatrix(table.values, (("table", len(table.columns)),)),
        class_indices,
        classes,
        grouping.group_ids[file_by_row],
        grouping.summary,
        table.notes + discovered.notes + [f"{unlabeled_count:,} rows have no label."] * bool(unlabeled_count),
        columns=tuple(table.columns),
    )
    return dataset.select_rows((class_indices != UNLABELED) | keep_unlabeled)
