"""The default recipe on real colony grades, in five folds by colony.

    python -m benchmarks.specimens [SEED_COUNT [ANOMALY_SEED_COUNT]]

Each fold trains a whole model, with its own inner folds for tuning and calibration, and grades the other
colonies as `cellqc classify` does. Anomaly detection changes no predicted class and takes most of the
time, so it has a condition of its own, on fewer seeds.
"""

import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from skimage.measure import regionprops
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import DATA_DIRECTORY, report_result
from cellqc import registry
from cellqc.classification.anomaly_detectors import fit_anomaly_detectors
from cellqc.classification.expected_performance import estimate_performance
from cellqc.classification.specimen_dataset import build_specimen_dataset
from cellqc.classification.specimen_training import add_specimen_model
from cellqc.classification.training import train_model
from cellqc.extraction.cell_maps import load_cell_maps
from cellqc.extraction.extractor import iter_extracted_features
from cellqc.extraction.specimens import find_layouts
from cellqc.metrics.classification import compute_binomial_interval
from cellqc.metrics.folds import make_grouped_folds
from cellqc.pipeline.extracted_field import ExtractedField
from cellqc.pipeline.graders import SpecimenGrader
from cellqc.registration.mosaic import MosaicLayout
from cellqc.services.inputs.image_dataset import open_image_dataset

RECIPE = registry.get_recipe("default")
DROPPED_FRACTION = 1 / 3


def reindex_layout(layout, new_indices):
    return replace(
        layout,
        members=tuple(int(new_indices[member]) for member in layout.members),
        repeats=frozenset(int(new_indices[member]) for member in layout.repeats),
    )


def measure_photographed_area(layout):
    """Return the field count, and the size and shape of the frames' union. No pixel is read."""
    scale = 1 / 16
    mask = np.zeros(layout.get_scaled_shape(scale), int)
    for member in layout.members:
        mask[layout.get_field_slices(member, scale)] = 1
    (region,) = regionprops(mask)
    sizes = len(layout.distinct_members), region.area, region.axis_major_length, region.axis_minor_length
    return [*np.log(sizes), region.eccentricity, region.solidity, region.extent]


def open_colony_images():
    return open_image_dataset(DATA_DIRECTORY / "mamaeva-h9" / "images", grouping_rule=r"^\d+")


def get_colony_ids(dataset):
    return np.array([re.match(r"\d+", row.source.name)[0] for row in dataset.rows])


class SpecimenBenchmark:
    def __init__(self):
        image_dataset = open_colony_images()
        self.dataset, self.cache = image_dataset.build_dataset(RECIPE), image_dataset.cache
        self.sources = [row.source for row in self.dataset.rows]
        self.colony_ids = get_colony_ids(self.dataset)
        self.cell_maps = load_cell_maps(self.sources, RECIPE, self.dataset.load_settings, self.cache)
        self.extracted_features = list(
            iter_extracted_features(self.sources, RECIPE, self.dataset.load_settings, self.cache)
        )
        self.layouts = self.find_row_layouts(np.arange(len(self.sources)))

    def find_row_layouts(self, rows):
        layouts = find_layouts([self.sources[row] for row in rows], self.dataset.load_settings, self.cache)
        return [reindex_layout(layout, rows) for layout in layouts]

    def train_models(self, rows, seed):
        dataset, new_indices = self.dataset.select_rows(rows), {row: index for index, row in enumerate(rows)}
        layouts = [
            reindex_layout(layout, new_indices) for layout in self.layouts if layout.members[0] in new_indices
        ]
        specimens = build_specimen_dataset(
            dataset, layouts, dict(enumerate(self.cell_maps[row] for row in rows))
        )
        field_model = train_model(dataset, RECIPE, seed=seed)
        return field_model, add_specimen_model(field_model, dataset, specimens)

    def add_anomaly_detectors(self, model, rows):
        def get_patches(indices):
            return [self.extracted_features[rows[index]].patches for index in indices]

        return replace(
            model,
            anomaly_detectors=fit_anomaly_detectors(
                self.dataset.select_rows(rows), get_patches, model.fields_per_specimen
            ),
        )

    def grade_layouts(self, model, layouts):
        for layout in layouts:
            fields = {
                row: ExtractedField(self.extracted_features[row], cell_map=self.cell_maps[row])
                for row in layout.members
            }
            for results in SpecimenGrader(model).grade_mosaic(layout, fields):
                yield from results.items()

    def predict_from_photographed_area(self, test_rows):
        X = np.array([measure_photographed_area(layout) for layout in self.layouts])
        first_rows = [layout.members[0] for layout in self.layouts]
        is_training = ~np.isin(first_rows, test_rows)
        classifier = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        classifier.fit(X[is_training], self.dataset.labels[first_rows][is_training])
        for index in np.flatnonzero(~is_training):
            probability = classifier.predict_proba(X[[index]])[0, self.dataset.classes.index("bad")]
            yield from ((row, probability, str(index)) for row in self.layouts[index].members)

    def run_seed(self, seed, detect_anomalies):
        """Return a record for each condition and image, and the expected performance of each full model."""
        is_kept = np.random.default_rng(seed).random(len(self.sources)) >= DROPPED_FRACTION
        conditions = {
            "specimens": self.layouts,
            "a third of the fields dropped": self.find_row_layouts(np.flatnonzero(is_kept)),
            "lone fields": [
                MosaicLayout((row,), ((0, 0),), (features.properties.shape,))
                for row, features in enumerate(self.extracted_features)
            ],
        }
        records, expected_performances = [], []
        for train_rows, test_rows in make_grouped_folds(self.dataset.labels, self.colony_ids, 5, seed):
            field_model, model = self.train_models(train_rows, seed)
            results = {
                condition: self.grade_layouts(
                    model, [layout for layout in layouts if layout.members[0] in test_rows]
                )
                for condition, layouts in conditions.items()
            }
            if detect_anomalies:
                full_model = self.add_anomaly_detectors(model, train_rows)
                expected_performances.append(estimate_performance(full_model))
                test_layouts = [layout for layout in self.layouts if layout.members[0] in test_rows]
                results["specimens, with the check for unusual areas"] = self.grade_layouts(
                    full_model, test_layouts
                )
            results["field by field"] = [
                (row, field_model.grade_field(self.extracted_features[row])[0]) for row in test_rows
            ]
            records += [
                (condition, seed, row, result.probabilities["bad"], result.cause, result.specimen or str(row))
                for condition, pairs in results.items()
                for row, result in pairs
            ]
            records += [
                ("control: photographed area only", seed, row, probability, "uncertain", specimen)
                for row, probability, specimen in self.predict_from_photographed_area(test_rows)
            ]
        frame = pd.DataFrame(records, columns=["condition", "seed", "row", "p_bad", "cause", "specimen"])
        is_bad = self.dataset.labels == self.dataset.classes.index("bad")
        frame = frame.assign(
            colony=self.colony_ids[frame.row], is_bad=is_bad[frame.row], automatic=frame.cause == ""
        )
        return frame, expected_performances


def report_fraction(name, frame, column, target=""):
    """Report the mean of `column` over the seeds. Its 95% interval counts each colony once, whatever the
    seed count.
    """
    if frame.empty:
        report_result(name, "none", target)
        return
    outcomes = frame[column].to_numpy(float)
    if "row" in frame:
        by_image = frame.groupby(["colony", "row"])[column].mean()
        low, high = compute_binomial_interval(
            by_image.to_numpy(float), by_image.index.get_level_values(0).to_numpy()
        )
    else:
        colony_count = round(frame.groupby("seed").colony.nunique().mean())
        low, high = compute_binomial_interval(np.full(colony_count, outcomes.mean()))
    by_seed = frame.groupby("seed")[column].mean()
    seed_range = f"seeds {by_seed.min():.0%} to {by_seed.max():.0%}"
    report_result(name, f"{outcomes.mean():.1%}", f"({low:.0%} to {high:.0%}; {seed_range}) {target}")


def is_correct(frame):
    """A row with no probability is wrong."""
    return frame.p_bad.notna() & ((frame.p_bad > 0.5) == (frame.is_bad == 1))


def aggregate_images(images, keys):
    """Group `images` by `keys`. A group has its images' mean probability, and is automatic if most of them
    are.
    """
    images = images.assign(p_automatic=images.p_bad.where(images.automatic))
    units = images.groupby(keys, as_index=False)[["p_bad", "p_automatic", "is_bad", "automatic"]].mean()
    return units.assign(
        correct=is_correct(units),
        automatic_correct=(units.p_automatic > 0.5) == (units.is_bad == 1),
        automatic=units.automatic > 0.5,
    )


def report_accuracy(name, images):
    """`images` has the columns seed, row, colony, is_bad and p_bad."""
    print(name)
    colonies = aggregate_images(images.assign(automatic=False), ["seed", "colony"])
    report_fraction("  images right", images.assign(correct=is_correct(images)), "correct", "target 92%")
    report_fraction("  colonies right", colonies, "correct", "target 90%")
    report_fraction("  bad colonies found", colonies[colonies.is_bad == 1], "correct", "target 85%")


def report_condition(name, images):
    report_accuracy(name, images)
    colonies = aggregate_images(images, ["seed", "colony"])
    specimens = aggregate_images(images, ["seed", "colony", "specimen"])
    report_fraction("  specimens right", specimens, "correct")
    for unit, frame in {"colonies": colonies, "specimens": specimens}.items():
        report_fraction(f"  {unit} graded with no review", frame, "automatic")
        report_fraction("    of those, right", frame[frame.automatic], "automatic_correct", "target 95%")
    causes = images.drop_duplicates(["seed", "specimen"]).cause.value_counts(normalize=True)
    print(
        "  specimens by cause:",
        ", ".join(f"{cause or 'graded'} {fraction:.0%}" for cause, fraction in causes.items()),
    )
    accuracy = colonies.groupby("colony").correct.mean()
    print("  colonies wrong in most seeds:", ", ".join(accuracy.index[accuracy < 0.5]))


def main(seed_count=10, anomaly_seed_count=3):
    benchmark = SpecimenBenchmark()
    runs = [benchmark.run_seed(seed, seed < anomaly_seed_count) for seed in range(seed_count)]
    frames, expected_performances = zip(*runs, strict=True)
    for name, images in pd.concat(frames, ignore_index=True).groupby("condition", sort=False):
        report_condition(name, images)
    expected = [
        performance for seed_performances in expected_performances for performance in seed_performances
    ]
    report_result(
        "cards: specimens expected to be graded with no review",
        1 - np.mean([performance.review_fraction for performance in expected]),
    )
    report_result(
        "cards: of those, expected right",
        np.mean([performance.graded_accuracy for performance in expected if performance.graded_accuracy]),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
