"""The labels of a pool's samples."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.types import Label
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.evaluation.labeling_round import SemiSupervisedMethod, TrainingResult, train_round
from cellqc.services.labeling.pool import SamplePool
from cellqc.storage.project import Project


@dataclass(frozen=True, eq=False)
class PoolLabels:
    """`human_labels` and `machine_labels` hold the current labels by sample id. No sample is in both.

    A label on any field of a mosaic is reported under the id that represents the mosaic in `pool`.
    """

    project: Project
    pool: SamplePool
    classes: list[str]
    human_labels: dict[int, Label]
    # Each annotator's latest label on each sample, oldest first.
    annotator_labels: list[Label]

    @classmethod
    def load(cls, project: Project, pool: SamplePool) -> "PoolLabels":
        human_labels = {
            label.sample_id: label for label in _map_to_pool(pool, project.labels.get_human_labels().values())
        }
        latest_labels = {
            (label.sample_id, label.author): label
            for label in _map_to_pool(pool, project.labels.list_latest_per_author())
        }
        annotator_labels = sorted(latest_labels.values(), key=lambda label: label.id)
        return cls(project, pool, project.classes.list_names(), human_labels, annotator_labels)

    @cached_property
    def machine_labels(self) -> dict[int, Label]:
        return self.project.labels.get_machine_labels(
            self.pool.row_by_sample_id.keys() - self.human_labels.keys()
        )

    def list_human_labels(self) -> list[Label]:
        """Return the human labels, oldest first. One unusable label on a field replaces those of all its
        objects.
        """
        labels_by_sample_id, samples = self.project.labels.get_answers(), self.project.samples
        unusable_labels = [
            labels_by_sample_id[field.id]
            for field in samples.list_by_ids(
                sample_id for sample_id in labels_by_sample_id if labels_by_sample_id[sample_id].unusable
            )
            if self.pool.pool_id_by_field_id.get(field.id, field.id) == field.id
        ]
        unusable_label_ids = {label.id for label in unusable_labels}
        return sorted(
            [
                *unusable_labels,
                *(
                    label
                    for label in self.human_labels.values()
                    if label.id not in unusable_label_ids
                    and not (label.unusable and label.sample_id in self.pool.mosaics)
                ),
            ],
            key=lambda label: label.id,
        )

    def train_classifier(
        self, method: SemiSupervisedMethod, progress: ProgressCallback = ignore_progress
    ) -> TrainingResult:
        array_tuples = (tuple(array.tolist()) for array in (self.y, self.check_rows, self.inspected_rows))
        return _train_cached(method, self.pool, progress, *array_tuples)

    def get_rows(self, labels: list[Label]) -> np.ndarray:
        return np.array([self.pool.row_by_sample_id[label.sample_id] for label in labels], dtype=int)

    @cached_property
    def inspected_rows(self) -> np.ndarray:
        """The rows that a user inspected and assigned a class, in the order first labeled.

        Validation may train only on these, because labels accepted in bulk were derived from the check
        rows' labels.
        """
        return self.get_rows(
            [label for label in self.human_labels.values() if label.name and not label.is_bulk_accepted]
        )

    @cached_property
    def y(self) -> np.ndarray:
        """The human class index of every row."""
        y = np.full(len(self.pool.sample_ids), UNLABELED)
        for sample_id, label in self.human_labels.items():
            if label.name:
                y[self.pool.row_by_sample_id[sample_id]] = self.classes.index(label.name)
        return y

    @cached_property
    def check_rows(self) -> np.ndarray:
        """The labeled validation rows. Spot checks from grading belong to no round, and are excluded as a
        biased sample.
        """
        blind_sample_ids = {
            label.sample_id for label in self.annotator_labels if label.blind and label.round_id
        }
        blind_labels = [self.human_labels[sample_id] for sample_id in sorted(blind_sample_ids)]
        return self.get_rows([label for label in blind_labels if label.name and label.origin == "person"])

    @cached_property
    def unlabeled_rows(self) -> np.ndarray:
        """The rows without a human label, excluding check rows and fragments."""
        excluded_rows = np.r_[
            self.get_rows(list(self.human_labels.values())), self.pool.check_rows, self.pool.fragment_rows
        ]
        return np.setdiff1d(np.arange(len(self.pool.sample_ids)), excluded_rows)

    @property
    def is_trainable(self) -> bool:
        return len({label.name for label in self.human_labels.values() if label.name}) > 1


def _map_to_pool(pool: SamplePool, labels: Iterable[Label]) -> Iterator[Label]:
    """Yield those of `labels` that `pool` covers, under the ids that represent their samples in it."""
    for label in labels:
        if (sample_id := pool.pool_id_by_field_id.get(label.sample_id)) is not None:
            yield label if sample_id == label.sample_id else replace(label, sample_id=sample_id)


@lru_cache(maxsize=1)
def _train_cached(
    method: SemiSupervisedMethod, pool: SamplePool, progress: ProgressCallback, *array_tuples: tuple[int, ...]
) -> TrainingResult:
    """Cached, because a round and the next queue train on the same labels."""
    y, check_rows, inspected_rows = (np.array(values, dtype=int) for values in array_tuples)
    inspected_mask = np.isin(np.arange(len(y)), inspected_rows)
    return train_round(
        method, pool.embedding, y, pool.groups, check_rows, progress=progress, training_mask=inspected_mask
    )


def count_unlabeled_samples(project: Project, pool: SamplePool) -> int:
    """Return the number of samples in `pool` that have no label from a user."""
    labeled_ids = {pool.pool_id_by_field_id.get(sample_id) for sample_id in project.labels.get_human_labels()}
    return len(pool.row_by_sample_id.keys() - labeled_ids)
