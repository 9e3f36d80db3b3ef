"""Merge classes, for example into good versus the rest."""

from collections.abc import Mapping, Sequence

import numpy as np

from cellqc.core.errors import InvalidParameterError

# Each new class's name, with the classes that it replaces.
ClassMerges = Mapping[str, Sequence[str]]


def map_to_merged_names(classes: Sequence[str], merges: ClassMerges) -> list[str]:
    """Return the name of each of `classes` after merging. Members of `merges` match case-insensitively."""
    merged_name_by_class: dict[str, str] = {}
    for merged_name, members in merges.items():
        for member in members:
            class_name = resolve_class_name(member, classes)
            if merged_name_by_class.setdefault(class_name, merged_name) != merged_name:
                raise InvalidParameterError(
                    f"The class {class_name!r} cannot join both {merged_name_by_class[class_name]!r} and {merged_name!r}."
                )
    return [merged_name_by_class.get(name, name) for name in classes]


def merge_classes(
    labels: np.ndarray, classes: Sequence[str], merges: ClassMerges
) -> tuple[np.ndarray, list[str]]:
    """Return the merged class indices and names. A merged class takes the position of its first member."""
    names = map_to_merged_names(classes, merges)
    merged_classes = list(dict.fromkeys(names))
    if merges and len(merged_classes) < 2:
        raise InvalidParameterError("Merging these classes leaves only one. Keep at least two apart.")
    return np.array([merged_classes.index(name) for name in names], dtype=int)[labels], merged_classes


def make_one_vs_rest_merges(positive_class: str, classes: Sequence[str]) -> ClassMerges:
    positive_class = resolve_class_name(positive_class, classes)
    return {format_rest_class_name(positive_class): [name for name in classes if name != positive_class]}


def format_rest_class_name(positive_class: str) -> str:
    """Return the name of the class that merges all classes other than `positive_class`."""
    return f"not {positive_class}"


def find_one_vs_rest_class(classes: Sequence[str]) -> str | None:
    """Return the positive class if `classes` are a one-versus-rest pair, else None."""
    return next((name for name in classes if set(classes) == {name, format_rest_class_name(name)}), None)


def resolve_class_name(name: str, classes: Sequence[str]) -> str:
    if name in classes:
        return name
    for class_name in classes:
        if class_name.casefold() == name.strip().casefold():
            return class_name
    raise InvalidParameterError(f"There is no class called {name!r}. The classes are: {', '.join(classes)}.")
