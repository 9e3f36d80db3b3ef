"""Decide which directory level, or which file name suffix, holds the class labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from posixpath import dirname

from cellqc.metadata.name_tokens import TokenKind, is_time, tokenize_name
from cellqc.metadata.tables import normalize_text
from cellqc.metadata.well_locations import strip_image_extension

# Directories that only structure a dataset and are never classes.
_STRUCTURAL_DIRECTORY = re.compile(
    r"(?:train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|holdout)(?:[ _-]?(?:set|data|images))?|fold[ _-]?\d+"
    r"|images?|imgs?|data|raw|tiffs?|pngs?|jpe?gs?",
    re.IGNORECASE,
)
_UNLABELED = re.compile(
    r"unlabell?ed|unsorted|ungraded|unclassified|to[ _-]?(?:label|sort|grade)", re.IGNORECASE
)
_GRADE = re.compile(
    r"good|bad|semigood|poor|pass|fail|keep|discard|(?:accept|reject)(?:ed)?|(?:un)?differentiated|(?:un)?healthy"
)
_NUMBERED_CLASS = r"(?:grade|class|score|stage|type)[ _-]?\w{1,3}"
_CELL_LINE = re.compile(r"h[179]|(?:wtc|kolf|aics|imr|hues)[\W\d].*|wtc|kolf")
# These words modify the next word, so they always belong to the label.
_DEGREE_MODIFIER = re.compile(
    r"semi|non?|not|un|very|almost|nearly|partly|partially|fully|mostly|slightly|rather"
)
_NAME_SUFFIX = re.compile(
    rf"[ _.-]((?:[^\W\d_]+[ _-]){{0,3}}?(?:{_NUMBERED_CLASS}|[^\W\d_]+?))(?: ?\(\d+\)| - copy)*$",
    re.IGNORECASE,
)
_TEXT_KINDS = {TokenKind.WORD, TokenKind.LETTER}


class ClassEvidence(IntEnum):
    """How strongly a set of names suggests that they are class names, weakest first."""

    BATCHES = 0
    TIMES = 1
    # Letters or numbers: they are grades as often as they are wells or repeats.
    LETTERS_OR_NUMBERS = 2
    WORDS = 3
    GRADES = 4


@lru_cache(4096)
def normalize_class_name(name: str) -> str:
    """Return a key that is equal for all spellings of a class, such as `Semi-good` and `semigood`."""
    return re.sub(r"(?<=[^\W\d_])[ _-]+(?=[^\W_])|(?<=\d)[ _]+(?=[^\W\d_])", "", normalize_text(name))


def get_informative_directories(file: str) -> tuple[str, ...]:
    """Return the directories in the path of `file`, except structural ones such as `train`."""
    return _parse_informative_directories(dirname(file))


@lru_cache(4096)
def _parse_informative_directories(path: str) -> tuple[str, ...]:
    names = [re.sub(r"(?i)\.zip$", "", part).strip() for part in path.split("/")]
    names = [name for name in names if name and not _STRUCTURAL_DIRECTORY.fullmatch(name)]
    # `good.zip/good/` counts as one directory.
    return tuple(name for index, name in enumerate(names) if names[index - 1 : index] != [name])


def count_classes(labels: Sequence[str]) -> int:
    return len({normalize_class_name(label) for label in set(labels)} - {""})


def rate_class_evidence(labels: Sequence[str], project_class_keys: frozenset[str]) -> ClassEvidence:
    """Rate `labels` as class names. Those in `project_class_keys` count as grades."""
    names = set(labels) - {""}
    if any(
        normalize_class_name(name) in project_class_keys or _GRADE.fullmatch(normalize_class_name(name))
        for name in names
    ):
        return ClassEvidence.GRADES
    if all(re.fullmatch(_NUMBERED_CLASS, name, re.IGNORECASE) for name in names):
        return ClassEvidence.WORDS
    if all(map(is_time, names)):
        return ClassEvidence.TIMES
    kinds_per_name = [{token.kind for token in tokenize_name(name)} for name in names]
    if all(
        token_kinds <= {TokenKind.LETTER} or token_kinds == {TokenKind.NUMBER}
        for token_kinds in kinds_per_name
    ):
        return ClassEvidence.LETTERS_OR_NUMBERS
    # Class names differ in words. `set1` and `set2`, or `H9 p30` and `H9 p31`, differ only in a number.
    word_sets = {
        frozenset(token.value for token in tokenize_name(name) if token.kind in _TEXT_KINDS) for name in names
    }
    if any(_CELL_LINE.fullmatch(normalize_text(name)) for name in names):
        return ClassEvidence.BATCHES
    differs_in_words = len(word_sets) > 1 or len(names) == 1 and kinds_per_name[0] <= _TEXT_KINDS
    return ClassEvidence.WORDS if differs_in_words else ClassEvidence.BATCHES


def find_class_directories(
    files: list[str], project_class_keys: frozenset[str]
) -> tuple[list[list[str]], list[list[str]]]:
    """Return the plausible directory levels, and the levels that were narrowly rejected.

    Each level is a list with one directory name per file.
    """
    paths = [get_informative_directories(file) for file in files]
    depth = max(map(len, paths), default=0)
    levels = [["".join(path[level : level + 1]) for path in paths] for level in range(max(depth, 1))]
    # Paths of unequal depth, such as `good/` and `March/good/`, are aligned on the innermost directory.
    innermost = ["".join(path[-1:]) for path in paths]
    if innermost != levels[-1] and count_classes(innermost) == count_classes(levels[-1]):
        levels = [innermost]
    for level in levels:
        unlabeled_names = {name for name in set(level) if _UNLABELED.fullmatch(name)}
        level[:] = ["" if name in unlabeled_names else name for name in level]
    # A single class directory that contains plate or day directories is still the class.
    candidates = [level for level in levels if count_classes(level) > 1]
    single_grade_levels = [
        level
        for level in levels
        if count_classes(level) == 1
        and rate_class_evidence(level, project_class_keys) is ClassEvidence.GRADES
    ]
    if (
        not candidates
        or single_grade_levels
        and max(rate_class_evidence(level, project_class_keys) for level in candidates) < ClassEvidence.WORDS
    ):
        return [(single_grade_levels or levels)[-1]], []
    best_evidence = max(rate_class_evidence(level, project_class_keys) for level in candidates)
    competing_evidence = (
        {best_evidence, ClassEvidence.LETTERS_OR_NUMBERS}
        if best_evidence is ClassEvidence.WORDS
        else {best_evidence}
    )
    outer, *inner = [
        level for level in candidates if rate_class_evidence(level, project_class_keys) in competing_evidence
    ]
    # Inner directories with unique names are colonies or batches of the outer ones.
    inner = [
        level
        for level in inner
        if _compute_repeat_fraction(level, outer) or count_classes(level) == count_classes(outer)
    ]
    if not inner:
        return [outer], []
    if (
        len(inner) == 1
        and _compute_repeat_fraction(inner[0], outer) >= 0.5
        and rate_class_evidence(inner[0], project_class_keys) is ClassEvidence.WORDS
    ):
        return inner, [outer] * (rate_class_evidence(outer, project_class_keys) is best_evidence)
    return [outer, *inner], []


def _compute_repeat_fraction(inner: Sequence[str], outer: Sequence[str]) -> float:
    """Return the fraction of `inner` directory names that occur in more than one `outer` directory."""
    name_parent_pairs = {
        (normalize_class_name(name), parent) for name, parent in set(zip(inner, outer, strict=True)) if name
    }
    counts = Counter(name for name, _ in name_parent_pairs)
    return sum(count > 1 for count in counts.values()) / len(counts)


def find_suffix_labels(files: list[str], project_class_keys: frozenset[str]) -> list[str]:
    """Return the trailing words of each file name, or "" for all unless most names use a few suffixes."""
    matches = (
        _NAME_SUFFIX.search(strip_image_extension(file.rpartition("/")[2]).strip()[-80:]) for file in files
    )
    phrases = [match[1] if match else "" for match in matches]
    label_by_phrase = _strip_leading_words(set(phrases) - {""}, project_class_keys)
    labels = [label_by_phrase.get(phrase, "") for phrase in phrases]
    counts = Counter(normalize_class_name(label) for label in labels if label)
    # Single letters at the end are views of one colony (`12_a`, `12_b`) as often as they are grades.
    are_lowercase_letters = all(len(label) < 2 and not label.isupper() for label in labels)
    has_few_suffixes = len(
        {label.split(" ")[-1] for label in map(_normalize_separators, set(labels)) if label}
    ) <= max(3, counts.total() / 3)
    covers_majority = (
        counts.total() >= 0.8 * len(files) and not are_lowercase_letters and len(counts) < len(files)
    )
    return (
        labels
        if has_few_suffixes
        and (covers_majority or rate_class_evidence(labels, project_class_keys) is ClassEvidence.GRADES)
        else [""] * len(files)
    )


def _normalize_separators(phrase: str) -> str:
    return re.sub(r"[_-]", " ", normalize_text(phrase))


def _strip_leading_words(phrases: set[str], project_class_keys: frozenset[str]) -> dict[str, str]:
    """Map each suffix to its label.

    `almost good` is a label, but `Ann good` is reduced to `good` if `Ann bad` occurs too.
    """
    words_by_phrase = {phrase: re.findall(rf"(?i){_NUMBERED_CLASS}$|[^ _-]+", phrase) for phrase in phrases}
    words_by_phrase = {
        phrase: words for phrase, words in words_by_phrase.items() if _is_label_word(words[-1])
    }
    last_words_after = defaultdict(set)
    for *leading, last in words_by_phrase.values():
        for word in leading:
            last_words_after[word.casefold()].add(last.casefold())
    # A word that precedes every suffix is another field of the name, such as the cell line or operator.
    non_label_word_count = min(map(len, words_by_phrase.values()), default=1) - 1
    if len({words[-1].casefold() for words in words_by_phrase.values()}) == 1:
        non_label_word_count = (
            max(non_label_word_count - 1, 0) if len(words_by_phrase) > 1 else non_label_word_count
        )

    def extract_label(phrase: str, words: list[str]) -> str:
        start = len(words) - 1
        while start > 0 and (
            _DEGREE_MODIFIER.fullmatch(word := words[start - 1].casefold())
            or normalize_class_name(" ".join(words[start - 1 :])) in project_class_keys
            or start > non_label_word_count
            and len(word) > 1
            and _is_label_word(word)
            and len(last_words_after[word]) == 1
        ):
            start -= 1
        return phrase[len(" ".join([*words[:start], ""])) :]

    return {phrase: extract_label(phrase, words) for phrase, words in words_by_phrase.items()}


def _is_label_word(word: str) -> bool:
    """Return whether `word` can be part of a label. Stains, sides, times and `copy` cannot."""
    return not {token.kind for token in tokenize_name(word)} & {TokenKind.ACQUISITION, TokenKind.TIME}


def can_be_class_directory(directory: str) -> bool:
    return not (_STRUCTURAL_DIRECTORY.fullmatch(directory) or _UNLABELED.fullmatch(directory))
