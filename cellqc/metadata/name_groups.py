"""The "auto" grouping rule, which infers groups from file names.

Two images show one specimen if their names differ only in the time or settings of acquisition. A slide,
well or colony that is named as such is the specimen, within its batch. Any other token is judged by how it
varies among the names, and by the labels: cross-validation leaks exactly where images that share a token
also share their label.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, zip_longest

import numpy as np
import pandas as pd

from cellqc.io.source import split_plane_suffix
from cellqc.metadata.class_names import get_informative_directories, normalize_class_name
from cellqc.metadata.name_tokens import NameToken, TokenKind, is_time, tokenize_name
from cellqc.metadata.well_locations import WellLocation, parse_locations, strip_image_extension

KeyByRow = dict[int, Hashable]
# One slot of the names, such as (NUMBER, "2") for the second bare number, or (COLONY, "").
Slot = tuple[TokenKind, str]

# A token that is not named as a specimen must produce this many groups; a few large groups are batches.
_MIN_GROUP_COUNT = 5
_MAX_SMALL_GROUP_SIZE = 20
_MIN_IDENTIFIER_DIGITS = 5
# The minimum label agreement within groups, from 0 (chance) to 1 (always), and the minimum number of repeated
# keys to measure it on.
_MIN_AGREEMENT, _MIN_REPEATS = 0.6, 4
# The search tries every subset of at most this many slots.
_MAX_SLOTS = 6
_DIRECTORY_WORDS: Slot = (TokenKind.WORD, "folder")
_NAME_WORDS: Slot = (TokenKind.WORD, "name")
# Token kinds that can number the images of one specimen, most likely first.
_COUNTER_KINDS = (TokenKind.SHOT, TokenKind.LETTER, TokenKind.NUMBER, TokenKind.NUMBERED)


def infer_group_keys(names: Sequence[str], labels: Sequence[str]) -> dict[str, KeyByRow]:
    """Return, for each grouping basis used (such as "well"), the key of each row that it covers."""
    files, planes = zip(*map(split_plane_suffix, names), strict=True) if names else ((), ())
    table = _build_name_table(files, labels)
    keys_by_basis: dict[str, KeyByRow] = defaultdict(dict)
    for basis, kind in (("slide", TokenKind.SLIDE), ("well", TokenKind.WELL), ("colony", TokenKind.COLONY)):
        for keys, min_group_count in _iter_named_specimen_keys(table, kind):
            # A key that all images share does not separate them.
            if keys.nunique() >= min_group_count or min_group_count == 2 and 0 < 2 * len(keys) < len(names):
                keys_by_basis[basis].update(
                    {row: (len(keys_by_basis[basis]), key) for row, key in keys.items()}
                )
                table = table.select_rows(table.slots.index.difference(keys.index))
    if len(table.slots) > 1 and (keys := _infer_unnamed_specimen_keys(table)) is not None:
        keys_by_basis["what their names share"] = keys.to_dict()
    is_single_file = len(set(files)) == 1
    keys_by_basis["position" if is_single_file else "file"] = {
        row: re.sub(r"time \d+", "", plane) if is_single_file else file
        for row, (file, plane) in enumerate(zip(files, planes, strict=True))
        if plane
    }
    return keys_by_basis


@dataclass(frozen=True, eq=False)
class _NameTable:
    """One row per image. `slots` has one column per slot, with "" where a name lacks that slot."""

    slots: pd.DataFrame
    labels: pd.Series
    # The class that each name mentions, or else its label. Numbering can restart in each class.
    classes: pd.Series
    locations: pd.Series

    def select_rows(self, rows: pd.Index) -> "_NameTable":
        return _NameTable(self.slots.loc[rows], self.labels[rows], self.classes[rows], self.locations[rows])

    def find_varying_slots(self, *kinds: TokenKind) -> list[Slot]:
        """Return the slots of `kinds` that have more than one distinct value."""
        return [slot for slot, codes in self._slot_codes.items() if slot[0] in kinds and codes.any()]

    def count_distinct(self, slot: Slot) -> int:
        return int(self._slot_codes[slot].max()) + 1

    def compute_keys(self, slots: Sequence[Slot]) -> pd.Series:
        """Return an integer key for each row's combination of values in `slots`."""
        return pd.Series(self._combine_codes([self._slot_codes[slot] for slot in slots]), self.slots.index)

    def split_keys_by_class(self, keys: pd.Series) -> pd.Series:
        """Split `keys` by class if numbering restarts in each class.

        That is assumed if most keys that recur across classes do so under an identical name.
        """
        rows = pd.DataFrame({"key": keys, "text": self._name_codes, "class": self._class_codes})
        recurring_key_count = (rows.groupby("key")["class"].nunique() > 1).sum()
        has_same_name = rows.groupby(["key", "text"])["class"].transform("nunique") > 1
        if 2 * keys[has_same_name].nunique() <= recurring_key_count:
            return keys
        return pd.Series(self._combine_codes([pd.factorize(keys)[0], self._class_codes]), keys.index)

    def has_label_agreement(self, keys: pd.Series) -> bool:
        """Return whether images with equal keys share their label far more often than by chance."""
        rows = pd.DataFrame({"key": keys, "label": self.labels})[self.labels != ""]
        if len(rows) - rows["key"].nunique() < _MIN_REPEATS or rows["label"].nunique() < 2:
            return False
        chance_agreement = _count_ordered_pairs(rows["label"].value_counts()) / _count_ordered_pairs(
            pd.Series([len(rows)])
        )
        observed_agreement = _count_ordered_pairs(rows.value_counts()) / _count_ordered_pairs(
            rows["key"].value_counts()
        )
        return observed_agreement - chance_agreement >= _MIN_AGREEMENT * (1 - chance_agreement)

    @cached_property
    def _slot_codes(self) -> dict[Slot, np.ndarray]:
        return {slot: pd.factorize(values)[0] for slot, values in self.slots.items()}

    @cached_property
    def _class_codes(self) -> np.ndarray:
        return pd.factorize(self.classes)[0]

    @cached_property
    def _name_codes(self) -> np.ndarray:
        return self._combine_codes(list(self._slot_codes.values()))

    def _combine_codes(self, columns: list[np.ndarray]) -> np.ndarray:
        combined = np.zeros(len(self.slots), np.int64)
        for codes in columns:
            combined = pd.factorize(combined * len(codes) + codes)[0]
        return combined


def _count_ordered_pairs(counts: pd.Series) -> float:
    return float((counts * (counts - 1)).sum())


def _build_name_table(files: Sequence[str], labels: Sequence[str]) -> _NameTable:
    # If the classes are days or numbers, one specimen occurs in all of them, so those labels stay in the
    # names.
    text_labels = {label for label in set(labels) if re.search(r"[^\W\d_]", label) and not is_time(label)}
    spellings = sorted(
        (re.sub(r"(?:\\[ -]|_)", "[ _-]?", re.escape(label)) for label in text_labels), key=len
    )
    label_pattern = re.compile(
        rf"(?<![^\W_])(?:{'|'.join(reversed(spellings)) or '(?!)'})(?![^\W_])", re.IGNORECASE
    )
    paths = [
        "/".join([*get_informative_directories(file), strip_image_extension(file.rpartition("/")[2])])
        for file in files
    ]
    classes = [
        normalize_class_name(match[0])
        if (match := label_pattern.search(path))
        else ""
        if is_time(label)
        else normalize_class_name(label)
        for path, label in zip(paths, labels, strict=True)
    ]
    paths = [re.sub("/+", "/", label_pattern.sub("", path)).lstrip("/") for path in paths]
    tokenized_paths = [[tokenize_name(component[-255:]) for component in path.split("/")] for path in paths]
    word_counts = Counter(
        word
        for components in tokenized_paths
        for word in {token.word or token.value for component in components for token in component}
    )
    common_words = {word for word, count in word_counts.items() if 2 * count > len(paths)}
    compound_tokens = _find_compound_name_tokens(tokenized_paths, common_words)
    slots = pd.DataFrame(
        [_extract_slot_values(components, common_words, compound_tokens) for components in tokenized_paths]
    ).fillna("")
    label_series = pd.Series(labels, dtype=object)
    class_code_slots = [
        slot
        for slot in slots
        if slot[0] in (*_COUNTER_KINDS, TokenKind.WORD) and _is_class_code(slots[slot], label_series)
    ]
    locations = pd.Series(parse_locations([f"{path}.tif" for path in paths]), dtype=object)
    return _NameTable(
        slots.drop(columns=class_code_slots), label_series, pd.Series(classes, dtype=object), locations
    )


def _find_compound_name_tokens(
    tokenized_paths: list[list[tuple[NameToken, ...]]], common_words: set[str]
) -> set[NameToken]:
    """Find uncommon words that are always followed by the same number, as in `WTC-11`."""
    followers = defaultdict(set)
    for component in {component for components in tokenized_paths for component in components}:
        for token, follower in zip_longest(component, component[1:]):
            if (
                token.kind in (TokenKind.WORD, TokenKind.NUMBERED)
                and (token.word or token.value) not in common_words
            ):
                followers[token].add(follower)
    sole_followers = {
        token: next_tokens.pop() for token, next_tokens in followers.items() if len(next_tokens) == 1
    }
    compound_tokens = {
        token for token, follower in sole_followers.items() if follower and follower.kind is TokenKind.NUMBER
    }
    counts = Counter(
        token
        for components in tokenized_paths
        for component in components
        for token in component
        if token in compound_tokens
    )
    return {token for token in compound_tokens if counts[token] > 1}


def _extract_slot_values(
    components: list[tuple[NameToken, ...]], common_words: set[str], compound_tokens: set[NameToken]
) -> dict[Slot, str]:
    """Return the slot values of one path.

    A numbered word that most names lack, such as `WTC11` among `H9`, is treated as a plain word.
    """
    values: dict[Slot, list[str]] = defaultdict(list)
    number_count = 0
    for depth, component in enumerate(components, 1):
        for previous_token, (kind, word, value) in zip((None, *component), component, strict=False):
            if previous_token in compound_tokens:
                continue
            if kind is TokenKind.NUMBER:
                number_count += 1
                values[kind, str(min(number_count, _MAX_SLOTS))].append(value)
            elif (
                kind is TokenKind.WORD
                or (kind is TokenKind.NUMBERED and word not in common_words)
                or (kind is TokenKind.LETTER and depth < len(components))
            ):
                values[_DIRECTORY_WORDS if depth < len(components) else _NAME_WORDS].append(word + value)
            elif kind in (TokenKind.NUMBERED, TokenKind.SHOT):
                values[kind, word if word in common_words else ""].append(value)
            else:
                values[kind, ""].append(word[:2] + value if kind is TokenKind.BATCH else value)
    return {slot: " ".join(sorted(set(slot_values))) for slot, slot_values in values.items()}


def _is_class_code(values: pd.Series, labels: pd.Series) -> bool:
    """Return whether a slot only encodes the label, as the `3` of `3_00012.png` may."""
    is_labeled = labels != ""
    pair_count = len(set(zip(values[is_labeled], labels[is_labeled], strict=True)))
    return 1 < values.nunique() <= pair_count == labels[is_labeled].nunique() < is_labeled.sum()


def _iter_named_specimen_keys(table: _NameTable, kind: TokenKind) -> Iterator[tuple[pd.Series, int]]:
    """Yield (keys, minimum group count) for disjoint sets of rows that name a specimen of `kind`."""
    specimen_ids = table.slots.get((kind, ""), pd.Series("", table.slots.index))
    imager_locations = table.locations.loc[
        [row for row, location in table.locations.items() if location.imager]
    ]
    are_wells_guessed = False
    if kind is TokenKind.WELL:
        wells = imager_locations.map(lambda location: (location.plate.casefold(), location.well))
        # Imagers report a slide or dish as well A01; its sites are then the specimens.
        yield (wells if wells.nunique() > 1 else imager_locations.map(_get_site).dropna()), 2
        specimen_ids = table.locations.map(lambda location: location.well).where(
            specimen_ids == "", specimen_ids
        )
        are_wells_guessed = all(
            location.is_well_guessed
            for location in table.locations[specimen_ids != ""].drop(imager_locations.index, errors="ignore")
        )
    if len(specimen_ids := specimen_ids[specimen_ids != ""].drop(imager_locations.index, errors="ignore")):
        yield (
            _split_keys_by_batch(table.select_rows(specimen_ids.index), specimen_ids),
            _MIN_GROUP_COUNT if are_wells_guessed else 2,
        )


def _get_site(location: WellLocation) -> int | None:
    return location.site


def _split_keys_by_batch(table: _NameTable, specimen_ids: pd.Series) -> pd.Series:
    """Combine `specimen_ids` with the batch: colony 1 of one passage is not colony 1 of the next.

    Unrecognized words also count as batches if specimen ids recur across them.
    """

    def compute_keys(slots: Sequence[Slot]) -> pd.Series:
        return pd.Series(
            pd.factorize(table.compute_keys(slots).astype(str) + " " + specimen_ids)[0], specimen_ids.index
        )

    batch_slots = table.find_varying_slots(TokenKind.BATCH, TokenKind.CULTURE)
    batch_keys = compute_keys(batch_slots)
    if batch_keys.nunique() == 1:
        return batch_keys
    unknown_slots = [
        slot
        for slot in table.find_varying_slots(TokenKind.WORD, TokenKind.NUMBERED)
        if 2 * table.count_distinct(slot) <= len(specimen_ids)
        and (table.slots[slot].groupby(batch_keys).nunique() > 1).mean() >= 0.5
    ][:_MAX_SLOTS]
    if not (table.labels != "").any():
        unknown_slots = [slot for slot in unknown_slots if not _is_counter(table, slot)]
    candidates = (compute_keys([*batch_slots, *slots]) for slots in _iter_subsets(unknown_slots))
    agreeing_keys = [candidate for candidate in candidates if table.has_label_agreement(candidate)]
    return table.split_keys_by_class(
        min(agreeing_keys, key=pd.Series.nunique, default=compute_keys([*batch_slots, *unknown_slots]))
    )


def _iter_subsets(slots: Sequence[Slot]) -> Iterator[tuple[Slot, ...]]:
    """Yield all subsets of `slots`, smallest first."""
    return (subset for size in range(len(slots) + 1) for subset in combinations(slots, size))


def _infer_unnamed_specimen_keys(table: _NameTable) -> pd.Series | None:
    batch_slots = table.find_varying_slots(TokenKind.BATCH, TokenKind.CULTURE)
    # A slot that differs in every name is a serial number.
    candidate_slots = [
        slot
        for slot in table.find_varying_slots(TokenKind.WORD, *_COUNTER_KINDS)
        if table.count_distinct(slot) < len(table.slots)
    ]
    candidate_slots = sorted(
        candidate_slots, key=lambda slot: (slot[0] is not TokenKind.WORD, -table.count_distinct(slot))
    )[:_MAX_SLOTS]
    for rule in (_group_by_identifier, _group_by_label_agreement, _group_by_dropping_counters):
        if (keys := rule(table, batch_slots, candidate_slots)) is not None:
            return keys
    return None


def _group_by_identifier(
    table: _NameTable, batch_slots: list[Slot], candidate_slots: list[Slot]
) -> pd.Series | None:
    """Group by a long number that several names share. Of nested identifiers, use the coarsest."""
    directory_slots = [slot for slot in candidate_slots if slot == _DIRECTORY_WORDS]
    for slot in sorted(candidate_slots, key=table.count_distinct):
        if _is_identifier(table, slot):
            # Zero-padded counters restart in each directory.
            is_zero_padded = table.slots[slot].str.startswith("0").all()
            keys = table.split_keys_by_class(
                table.compute_keys([*batch_slots, *directory_slots * bool(is_zero_padded), slot])
            )
            sizes = keys.value_counts()
            if sizes.max() > 1 and (len(sizes) >= _MIN_GROUP_COUNT or sizes.max() <= _MAX_SMALL_GROUP_SIZE):
                return keys
    return None


def _is_identifier(table: _NameTable, slot: Slot) -> bool:
    return slot[0] is TokenKind.NUMBER and table.slots[slot].str.len().median() >= _MIN_IDENTIFIER_DIGITS


def _group_by_label_agreement(
    table: _NameTable, batch_slots: list[Slot], candidate_slots: list[Slot]
) -> pd.Series | None:
    """Return the largest groups with consistent labels that leave each class a group to hold out."""
    keys_by_slots: dict[tuple[Slot, ...], pd.Series] = {}
    for slots in _iter_subsets(candidate_slots):
        # A refinement of a grouping whose labels agree adds no evidence.
        if not any(set(subset) <= set(slots) for subset in keys_by_slots):
            keys = table.compute_keys([*batch_slots, *slots])
            if table.has_label_agreement(keys):
                keys_by_slots[slots] = keys
    is_labeled = table.labels != ""
    usable_keys = [
        keys
        for slots, keys in keys_by_slots.items()
        if keys.nunique() >= max(_MIN_GROUP_COUNT, 2 * table.labels[is_labeled].nunique())
        or slots != (_DIRECTORY_WORDS,)
        and keys[is_labeled].groupby(table.labels[is_labeled]).nunique().min() > 1
    ]
    return min(usable_keys, key=pd.Series.nunique, default=None)


def _group_by_dropping_counters(
    table: _NameTable, batch_slots: list[Slot], candidate_slots: list[Slot]
) -> pd.Series | None:
    """Return the smallest groups obtained by ignoring times and as few counter slots as possible."""
    if (TokenKind.CULTURE, "") in batch_slots and table.count_distinct(
        (TokenKind.CULTURE, "")
    ) >= _MIN_GROUP_COUNT:
        return table.split_keys_by_class(
            table.compute_keys(
                [*batch_slots, *(slot for slot in candidate_slots if slot[0] is TokenKind.WORD)]
            )
        )

    def rank_counter_slot(slot: Slot) -> tuple[int, int]:
        # Bare numbers can only be ranked by their position in the name.
        return _COUNTER_KINDS.index(slot[0]), -int(slot[1]) if slot[
            0
        ] is TokenKind.NUMBER else table.count_distinct(slot)

    # If the specimen has a long identifier, other bare numbers only count its images.
    has_identifier = any(_is_identifier(table, slot) for slot in table.find_varying_slots(TokenKind.NUMBER))
    if has_identifier and not table.find_varying_slots(TokenKind.TIME, TokenKind.ACQUISITION):
        candidate_slots = [
            slot for slot in candidate_slots if slot[0] is not TokenKind.NUMBER and slot != _DIRECTORY_WORDS
        ]
    counter_slots = sorted(
        (slot for slot in candidate_slots if _is_counter(table, slot)), key=rank_counter_slot
    )
    class_count, fallback_keys = table.classes.nunique(), None
    for dropped_slots in _iter_subsets(counter_slots):
        retained_slots = [slot for slot in candidate_slots if slot not in dropped_slots]
        unsplit_keys = table.compute_keys([*batch_slots, *retained_slots])
        sizes = (keys := table.split_keys_by_class(unsplit_keys)).value_counts()
        specimen_count = table.compute_keys(
            [*retained_slots, *(slot for slot in batch_slots if _is_line_or_donor_slot(table, slot))]
        ).nunique()
        are_groups_small = sizes.max() <= _MAX_SMALL_GROUP_SIZE and len(sizes) > 2 * class_count
        if sizes.max() > 1 and (
            specimen_count >= _MIN_GROUP_COUNT
            or are_groups_small
            and _has_specimen_counter(table, retained_slots)
        ):
            # A few accidental matches must not mask a grouping that covers most names.
            if 2 * sizes[sizes > 1].sum() >= len(keys):
                return keys
            fallback_keys = keys if fallback_keys is None else fallback_keys
    return fallback_keys


def _is_counter(table: _NameTable, slot: Slot) -> bool:
    """Return whether `slot` is a counter, as in `Foo1`, `Foo2`, `Foo3`, and not a name, as in `H1`, `H9`."""
    if slot[0] is not TokenKind.NUMBERED:
        return slot[0] in _COUNTER_KINDS
    values = pd.to_numeric(table.slots[slot], errors="coerce")
    return bool(values.max() <= 2 * table.count_distinct(slot))


def _is_line_or_donor_slot(table: _NameTable, slot: Slot) -> bool:
    """Return whether `slot` holds cell lines or donors, which, unlike passages or plates, are specimens."""
    return bool(table.slots[slot].str.contains("li|do").all())


def _has_specimen_counter(table: _NameTable, retained_slots: list[Slot]) -> bool:
    """Return whether `retained_slots` include a counter of specimens, as opposed to one of images."""
    return any(
        slot[0] in (TokenKind.NUMBER, TokenKind.NUMBERED) and _is_counter(table, slot)
        for slot in retained_slots
    )
