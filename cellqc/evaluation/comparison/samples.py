"""The samples on which every method can be scored, although the methods' features and regions may differ."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.evaluation.comparison.trials import EvaluationData
from cellqc.features.matrix import FeatureMatrix


def drop_features(dataset: Dataset) -> Dataset:
    return replace(dataset, features=FeatureMatrix(np.empty((len(dataset.rows), 0), np.float32), ()))


def _get_sample_key(row: DatasetRow, by_field: bool) -> Hashable:
    field_key = (row.name, row.properties.fingerprint) if row.properties else row.index
    return field_key, 0 if by_field else row.object_number


@dataclass(frozen=True, eq=False)
class CommonSamples:
    """The samples to score, one per row of `dataset`. If `by_field` is true, each sample is a whole field."""

    dataset: Dataset
    by_field: bool

    @classmethod
    def from_datasets(cls, datasets: Sequence[Dataset], by_field: bool) -> "CommonSamples":
        """Select the samples that occur in all `datasets`, except fields with conflicting region labels."""
        rows = pd.DataFrame(
            [
                (
                    _get_sample_key(row, by_field),
                    dataset_index,
                    row_index,
                    dataset.classes[dataset.labels[row_index]],
                )
                for dataset_index, dataset in enumerate(datasets)
                for row_index, row in enumerate(dataset.rows)
            ],
            columns=["key", "source", "number", "label"],
        )
        key_counts = rows.groupby("key", sort=False).agg(
            sources=("source", "nunique"), labels=("label", "nunique"), first=("number", "first")
        )
        first_rows = key_counts.loc[
            (key_counts["sources"] == len(datasets)) & (key_counts["labels"] == 1), "first"
        ]
        common_dataset = drop_features(datasets[0]).select_rows(first_rows.to_numpy())
        notes = list(dict.fromkeys(note for dataset in datasets for note in dataset.notes))
        if excluded_count := len(key_counts) - len(first_rows):
            notes.append(f"{excluded_count:,} that only some could be scored on were left out for all.")
        rows = (
            [replace(row, object_number=0) for row in common_dataset.rows]
            if by_field
            else common_dataset.rows
        )
        return cls(replace(common_dataset, rows=rows, notes=notes), by_field)

    def map_rows_to_samples(self, dataset: Dataset) -> np.ndarray:
        """Return the sample index of each row of `dataset`, or -1 if it has none."""
        index_by_key = {
            _get_sample_key(row, self.by_field): index for index, row in enumerate(self.dataset.rows)
        }
        return np.array([index_by_key.get(_get_sample_key(row, self.by_field), -1) for row in dataset.rows])

    def build_evaluation_data(self, dataset: Dataset) -> EvaluationData:
        common_dataset, sample_by_row = self.dataset, self.map_rows_to_samples(dataset)
        features, sample_indices = (
            dataset.select_rows(sample_by_row >= 0).features,
            sample_by_row[sample_by_row >= 0],
        )
        return EvaluationData(
            features,
            sample_indices,
            common_dataset.labels,
            common_dataset.groups,
            len(common_dataset.classes),
        )
