"""Group the samples that must share a fold: duplicates, and images of one colony, well, slide or field."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from cellqc.core.errors import InvalidParameterError
from cellqc.io.source import split_plane_suffix
from cellqc.metadata.tables import normalize_text

# One key per sample. Samples with equal keys share a group; None links no samples.
GroupKeys = Sequence[Hashable | None]


@dataclass(frozen=True, eq=False)
class Grouping:
    """A group id for each sample, numbered from 0 in order of appearance, and a summary sentence."""

    group_ids: np.ndarray
    summary: str

    @property
    def group_count(self) -> int:
        return int(self.group_ids.max(initial=-1)) + 1


def find_groups(
    names: Sequence[str],
    labels: Sequence[str | None] | None,
    fingerprints: Sequence[str] | None,
    rule: str = "auto",
    table_groups: Sequence[str] | None = None,
    overlapping_pairs: Sequence[tuple[int, int]] = (),
) -> Grouping:
    """Group images by `rule`, which is "auto", "none" or a regular expression.

    Duplicates and `overlapping_pairs` of rows share a group under every rule. Under "auto", non-empty
    `table_groups` take precedence over `names`.
    """
    from cellqc.metadata.name_groups import infer_group_keys

    normalized_rule = rule.strip().lower() or "auto"
    keys_by_basis: dict[str, GroupKeys] = {}
    if normalized_rule == "auto":
        table_keys = (
            [normalize_text(str(group or "")) or None for group in table_groups]
            if table_groups is not None
            else [None] * len(names)
        )
        keys_by_basis["the table's group column"] = table_keys
        if None in table_keys:
            label_texts = [str(label or "") for label in labels] if labels is not None else [""] * len(names)
            for basis, keys in infer_group_keys(names, label_texts).items():
                keys_by_basis[basis] = [
                    None if group else keys.get(row) for row, group in enumerate(table_keys)
                ]
    elif normalized_rule != "none":
        keys_by_basis[f"the pattern {rule}"] = _extract_pattern_keys(names, rule)
        keys_by_basis["file"] = [file if plane else None for file, plane in map(split_plane_suffix, names)]
    keys_by_basis = {basis: keys for basis, keys in keys_by_basis.items() if _count_repeated_keys(keys)}
    duplicate_keys: GroupKeys = (
        [] if fingerprints is None else [fingerprint or None for fingerprint in fingerprints]
    )
    group_ids = _label_connected_components(
        len(names), [*keys_by_basis.values(), duplicate_keys], overlapping_pairs
    )
    overlap_count = (
        len(names)
        - len(set(_label_connected_components(len(names), [duplicate_keys], overlapping_pairs)))
        - _count_repeated_keys(duplicate_keys)
    )
    return Grouping(
        group_ids,
        _describe_name_groups(names, group_ids, keys_by_basis, normalized_rule)
        + _describe_duplicates(_count_repeated_keys(duplicate_keys), overlap_count),
    )


def merge_groups(group_ids: np.ndarray, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """Return new group ids in which the two rows of each of `pairs` also share a group."""
    return _label_connected_components(len(group_ids), [group_ids.tolist()], pairs)


def _extract_pattern_keys(names: Sequence[str], rule: str) -> GroupKeys:
    """Return the capture groups of `rule`, or its whole match, in each file name or else its path."""
    try:
        pattern = re.compile(rule)
    except (re.error, OverflowError, RecursionError) as error:
        raise InvalidParameterError(
            f"Groups must be auto, none or a regular expression, and {rule} is not: {error}."
        ) from None
    matches = [
        pattern.search(name if "/" in rule else name.rpartition("/")[2]) or pattern.search(name)
        for name in names
    ]
    keys = [(match.groups() or match[0] or None) if match else None for match in matches]
    if names and not any(keys):
        raise InvalidParameterError(
            f"The pattern {rule} matches no name, such as {names[0]}. Use auto, none or another pattern."
        )
    return keys


def _count_repeated_keys(keys: GroupKeys) -> int:
    """Count the samples whose key also occurs earlier in `keys`."""
    counts = Counter(key for key in keys if key is not None)
    return counts.total() - len(counts)


def _label_connected_components(
    sample_count: int, key_lists: list[GroupKeys], overlapping_pairs: Sequence[tuple[int, int]]
) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = list(overlapping_pairs)
    for keys in key_lists:
        first_row_by_key: dict[Hashable, int] = {}
        pairs += [
            (row, first_row_by_key.setdefault(key, row)) for row, key in enumerate(keys) if key is not None
        ]
    rows, linked_rows = np.array(pairs, dtype=int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs), bool), (rows, linked_rows)), shape=(sample_count, sample_count))
    return connected_components(graph, directed=False)[1].astype(int)


def _describe_name_groups(
    names: Sequence[str], group_ids: np.ndarray, keys_by_basis: dict[str, GroupKeys], rule: str
) -> str:
    if not keys_by_basis:
        return "Images are not grouped by name." if rule == "none" else "The names show no groups."
    keys = next(iter(keys_by_basis.values()))
    shared_key = next(key for key, count in Counter(keys).items() if key is not None and count > 1)
    first, second = [name for name, key in zip(names, keys, strict=True) if key == shared_key][:2]
    count = int(group_ids.max()) + 1
    return (
        f"{len(names):,} images fall into {count:,} group{'s' * (count > 1)} by {' and '.join(keys_by_basis)}: "
        f"for example, {first} goes with {second}."
    )


def _describe_duplicates(duplicate_count: int, overlap_count: int) -> str:
    phrases = [
        f"{count:,} {kind}{'s' * (count > 1)}"
        for count, kind in ((duplicate_count, "duplicate"), (overlap_count, "repeated or overlapping view"))
        if count
    ]
    verb = "stay with their originals" if duplicate_count + overlap_count > 1 else "stays with its original"
    return f" {' and '.join(phrases)} {verb}." if phrases else ""
