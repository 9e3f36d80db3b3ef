"""The types that define a comparison suite.

A suite is a registry entry whose function returns a `Suite` or a `Study`. If the function has a parameter
called `classes`, it receives the data's class names in index order. It is first called with no classes, to
determine which features it needs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any, Literal

import numpy as np

from cellqc import registry
from cellqc.core.progress import ProgressCallback
from cellqc.features.matrix import FeatureMatrix
from cellqc.registry import Part, Recipe


@dataclass(frozen=True)
class SuiteMethod:
    """One cell of the heat map. Its recipe's name must be unique in the suite."""

    recipe: Recipe
    row: str
    column: str


@dataclass(frozen=True)
class ValidationProtocol:
    """How samples are split. Every kind holds out whole groups.

    "folds" is stratified cross-validation, repeated `repeats` times. "splits" is `repeats` random splits
    that each test on `test_fraction` of the samples. "loo" leaves out one group at a time.
    """

    kind: Literal["folds", "splits", "loo"] = "folds"
    folds: int = 5
    repeats: int = 1
    test_fraction: float = 0.5


@dataclass(frozen=True)
class Suite:
    """Methods to score on the same splits. `paper_protocol` is what `--protocol paper` runs.

    If all methods segment the same objects, those objects are scored. Otherwise each method is trained on
    its own objects, and whole fields are scored by the mean of their objects' class scores.
    """

    methods: Sequence[SuiteMethod]
    row_title: str = "Method"
    column_title: str = "Variant"
    paper_protocol: ValidationProtocol | None = None


# Called with (features, class indices, groups, class names, seed, progress).
StudyRunner = Callable[
    [FeatureMatrix, np.ndarray, np.ndarray, list[str], int, ProgressCallback], list[dict[str, Any]]
]


@dataclass(frozen=True)
class Study:
    """A suite with a protocol of its own, run on the features of `recipe` or of a table.

    `run` returns a JSON-ready row per result, with `name`, `accuracy`, `tpr` (by class name), and the
    `row` and `column` of its cell in the heat map. Further keys become columns of the table.
    """

    recipe: Recipe
    run: StudyRunner
    row_title: str = "Method"
    column_title: str = "Variant"
    protocol: str = ""


def load_suite(name: str, classes: Sequence[str]) -> Suite | Study:
    function, settings = registry.resolve_part("suite", Part(name))
    if "classes" in signature(function).parameters:
        settings = settings | {"classes": list(classes)}
    return function(**settings)
