"""Find labels in a table, in class directories or in file name suffixes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import dirname

from cellqc.core.errors import InvalidParameterError, InvalidTableError
from cellqc.io.archives import is_hidden_or_system_file
from cellqc.io.source import ImageSource, split_plane_suffix
from cellqc.metadata.class_names import (
    ClassEvidence,
    can_be_class_directory,
    count_classes,
    find_class_directories,
    find_suffix_labels,
    get_informative_directories,
    normalize_class_name,
    rate_class_evidence,
)
from cellqc.metadata.table_matching import (
    DETAIL_ROLES,
    FileIndex,
    describe_columns,
    format_list,
    join_table,
    normalize_column,
    unify_spellings,
)
from cellqc.metadata.tables import HEADINGS, Table, normalize_text, read_table
from cellqc.metadata.well_locations import strip_image_extension


class AmbiguousLabelsError(InvalidParameterError):
    """More than one directory level could hold the classes."""

    code = "UnclearLabels"


@dataclass(frozen=True)
class DiscoveredLabels:
    """Discovered labels, with one entry per source in each list. A source with a problem has no label."""

    labels: list[str | None]
    # "table", "folders", "names" or, where there are no labels, "none".
    origin: str
    # The table's group column, with "" for empty cells.
    groups: list[str] | None = None
    details: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # One label list per plausible directory level. If the level is ambiguous, `labels` are all None.
    alternatives: list[list[str | None]] = field(default_factory=list)

    def require_unambiguous(self) -> None:
        """Raise an error that suggests `--labels` values if there are several `alternatives`."""
        if len(self.alternatives) > 1:
            options = " or ".join(_format_labels_option(alternative) for alternative in self.alternatives)
            raise AmbiguousLabelsError(
                f"The folders do not show which of them are the classes. Give {options}."
            )


def list_classes(labels: Sequence[str | None]) -> list[str]:
    return sorted({label for label in labels if label})


def _format_labels_option(labels: Sequence[str | None]) -> str:
    return f'--labels "{",".join(list_classes(labels))}"'


def find_labels(
    sources: Sequence[ImageSource], labels: str | Path | None = None, project_classes: Sequence[str] = ()
) -> DiscoveredLabels:
    """Find labels in a table if one is given, else in class directories, else in file name suffixes.

    `labels` is the path of the table, or a comma-separated list of class names.
    """
    if labels and _is_table_path(Path(labels)):
        discovered = _find_labels_in_table(sources, read_table(Path(labels)), project_classes)
    elif labels:
        discovered = _find_labels_by_class_names(
            sources, [name.strip() for name in str(labels).split(",") if name.strip()]
        )
    else:
        discovered = _find_labels_in_paths(sources, project_classes)
    unlabeled_names = [
        source.name
        for source, label in zip(sources, discovered.labels, strict=True)
        if not label and not source.problem
    ]
    if unlabeled_names and discovered.origin != "none":
        discovered.notes.append(f"These images have no label: {format_list(unlabeled_names)}.")
    return discovered


def _is_table_path(path: Path) -> bool:
    """Return whether `path` looks like a table, so that a mistyped path is not parsed as a class name."""
    return len(path.parts) > 1 or path.suffix[1:].isalpha() or "," not in path.name and path.is_file()


def _unify_class_spellings(labels: Sequence[str | None], project_classes: Sequence[str]) -> list[str | None]:
    """Spell each label as in `project_classes`, or else use its most common spelling."""
    cleaned_labels = unify_spellings([label or "" for label in labels])
    counts = Counter(cleaned_labels)
    spellings = [*sorted(counts, key=lambda name: (counts[name], name)), *project_classes]
    spelling_by_class_key, spelling_by_text_key = (
        {normalize(name): name for name in spellings} for normalize in (normalize_class_name, normalize_text)
    )
    project_text_keys = {normalize_text(name) for name in project_classes}
    canonical_names = {
        name: spelling_by_text_key[normalize_text(name)]
        if normalize_text(name) in project_text_keys
        else spelling_by_class_key[normalize_class_name(name)]
        for name in counts
    }
    return [canonical_names[name] or None for name in cleaned_labels]


def _find_labels_in_table(
    sources: Sequence[ImageSource], table: Table, project_classes: Sequence[str]
) -> DiscoveredLabels:
    names = [source.name for source in sources]
    if table.find_column("label") is None:
        table = _infer_label_heading(table, FileIndex(names))
    partner_names = [source.nucleus_path.name if source.nucleus_path else "" for source in sources]
    roles, notes = ["label", "group", *DETAIL_ROLES], []
    try:
        normalize_column(table, "time")
    except InvalidTableError as error:  # Labels do not depend on the time column.
        roles.remove("time")
        notes.append(f"The table's times were not used. {error}")
    join_result = join_table(table, names, roles, partner_names)
    labels = [cells.pop("label", None) for cells in join_result.details]
    if not any(labels):
        raise InvalidTableError("The table's label column is empty for every image. Fill it in.")
    groups = [cells.pop("group", "") for cells in join_result.details]
    labels = [None if source.problem else label for source, label in zip(sources, labels, strict=True)]
    labels = _unify_class_spellings(labels, project_classes)
    return DiscoveredLabels(
        labels, "table", groups if any(groups) else None, join_result.details, notes + join_result.notes
    )


def _infer_label_heading(table: Table, file_index: FileIndex) -> Table:
    """Add a label heading to a two-column table whose other column holds file names."""
    named_columns = [column_index for column_index, heading in enumerate(table.header) if heading]
    file_column = file_index.find_file_column(table)
    if (
        len(named_columns) != 2
        or file_column not in named_columns
        or any(table.find_column(role) is not None for role in (*DETAIL_ROLES, "group"))
    ):
        raise InvalidTableError(
            f"The table needs a column called {' or '.join(HEADINGS['label'][:3])}. {describe_columns(table)}"
        )
    header = [
        "file" if column_index == file_column else heading and "label"
        for column_index, heading in enumerate(table.header)
    ]
    if file_index.find(table.header[file_column]):
        return Table(header, [table.header, *table.rows], [1, *table.line_numbers])
    return Table(header, table.rows, table.line_numbers)


def _list_file_names(sources: Sequence[ImageSource]) -> list[str]:
    return list(dict.fromkeys(split_plane_suffix(source.name)[0] for source in sources if not source.problem))


def _map_labels_to_sources(
    sources: Sequence[ImageSource], labels: Sequence[str], project_classes: Sequence[str]
) -> list[str | None]:
    """Expand one label per file to one per source. The planes of a file share its label."""
    label_by_file = dict(
        zip(_list_file_names(sources), _unify_class_spellings(labels, project_classes), strict=True)
    )
    return [
        None if source.problem else label_by_file[split_plane_suffix(source.name)[0]] for source in sources
    ]


def _find_labels_by_class_names(sources: Sequence[ImageSource], classes: list[str]) -> DiscoveredLabels:
    """Label each file with the class that one of its directories, or else its name, mentions."""
    class_by_key = {normalize_class_name(name): name for name in classes}

    def find_label(file: str) -> str:
        words = re.split(r"[ _.-]+", strip_image_extension(file.rpartition("/")[2]))
        phrases = (
            " ".join(words[start : start + word_count])
            for word_count in (4, 3, 2, 1)
            for start in reversed(range(len(words)))
        )
        keys = map(normalize_class_name, [*reversed(get_informative_directories(file)), *phrases])
        return next((class_by_key[key] for key in keys if key in class_by_key), "")

    labels = [find_label(file) for file in _list_file_names(sources)]
    if missing_classes := [name for name in class_by_key.values() if name not in labels]:
        raise InvalidParameterError(
            f"There is no table of labels, and no folder or file with images, named {format_list(missing_classes)}. "
            "Give --labels a table, or the names of the classes with commas between them."
        )
    return DiscoveredLabels(
        _map_labels_to_sources(sources, labels, classes), "folders", None, [{} for _ in sources]
    )


def _find_labels_in_paths(sources: Sequence[ImageSource], project_classes: Sequence[str]) -> DiscoveredLabels:
    files = _list_file_names(sources)
    project_class_keys = frozenset(map(normalize_class_name, project_classes))
    candidate_levels, rejected_levels = find_class_directories(files, project_class_keys)
    directory_labels, suffix_labels = candidate_levels[0], find_suffix_labels(files, project_class_keys)
    notes: list[str] = []
    labels, origin, alternatives = [""] * len(files), "none", []
    if _has_too_many_classes(directory_labels):
        notes.append(
            f"Nearly every folder holds one image, so the folders ({format_list(list_classes(directory_labels), 3)}) were "
            "not taken as classes. Put the images of each class in one folder, or give a table of labels."
        )
        directory_labels = []
    # Plate or day directories that contain `_good` and `_bad` files are not the classes.
    if count_classes(suffix_labels) > 1 and (
        count_classes(directory_labels) < 2
        or rate_class_evidence(suffix_labels, project_class_keys)
        > rate_class_evidence(directory_labels, project_class_keys)
    ):
        origin, labels = "names", suffix_labels
    elif count_classes(directory_labels) > 1 and len(candidate_levels) > 1:
        alternatives = candidate_levels
    elif (
        count_classes(directory_labels) > 1
        or rate_class_evidence(directory_labels, project_class_keys) is ClassEvidence.GRADES
    ):
        origin, labels = "folders", directory_labels
        notes += _describe_empty_class_directories(sources, files, directory_labels)
        notes += [
            f"The classes are the inner folders ({format_list(list_classes(directory_labels), 4)}), since their names repeat. "
            f"If they are the outer ones, give {_format_labels_option(outer_level)}."
            for outer_level in rejected_levels
        ]
    elif rate_class_evidence(suffix_labels, project_class_keys) is ClassEvidence.GRADES:
        origin, labels = "names", suffix_labels
    elif any(directory_labels):
        notes.append(
            f"The only folder, {max(directory_labels)}, was not taken as a class. Add a folder for each class."
        )
        alternatives = [directory_labels] * (
            rate_class_evidence(directory_labels, project_class_keys) >= ClassEvidence.LETTERS_OR_NUMBERS
        )
    return DiscoveredLabels(
        _map_labels_to_sources(sources, labels, project_classes),
        origin,
        details=[{} for _ in sources],
        notes=notes,
        alternatives=[
            _map_labels_to_sources(sources, alternative, project_classes) for alternative in alternatives
        ],
    )


def _has_too_many_classes(labels: Sequence[str]) -> bool:
    return count_classes(labels) >= 8 and count_classes(labels) > 0.75 * sum(map(bool, labels))


def _describe_empty_class_directories(
    sources: Sequence[ImageSource], files: list[str], labels: Sequence[str]
) -> list[str]:
    """Return a note that lists siblings of the class directories that have no usable image."""
    label_by_file = dict(zip(files, labels, strict=True))
    class_keys = {normalize_class_name(label) for label in set(labels)}
    sibling_names: set[str] = set()
    parents: dict[str, Path] = {}
    for source in {dirname(source.name): source for source in sources if not source.problem}.values():
        directories = source.name.split("/")[:-1]
        if (label := label_by_file[split_plane_suffix(source.name)[0]]) in directories:
            depth_below_parent = len(directories) - directories.index(label)
            parents["/".join(directories[: directories.index(label)])] = source.path.parents[
                min(depth_below_parent, len(source.path.parents) - 1)
            ]
    for source in sources:
        if source.problem and dirname(dirname(source.name)) in parents and "/" in source.name:
            sibling_names.add(source.name.split("/")[-2])
    for parent in parents.values():
        subdirectories = [
            directory for directory in parent.glob("*/") if not is_hidden_or_system_file(directory.name)
        ]
        if any(normalize_class_name(directory.name) in class_keys for directory in subdirectories):
            sibling_names.update(
                directory.name for directory in subdirectories if not any(directory.glob("[!.]*"))
            )
    empty_names = sorted(
        name
        for name in sibling_names
        if normalize_class_name(name) not in class_keys and can_be_class_directory(name)
    )
    return (
        [f"These class folders hold no usable image; add some or remove them: {format_list(empty_names)}."]
        if empty_names
        else []
    )
