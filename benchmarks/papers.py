"""The papers' methods on real colony grades, on the folds and seeds of `benchmarks.specimens`.

    python -m benchmarks.papers [RECIPE...]

Each fold fits the recipe's steps and classifier on its training colonies. A colony's grade is the mean
uncalibrated probability of its images. An image that a method cannot describe counts as wrong.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.common import report_result
from benchmarks.specimens import get_colony_ids, open_colony_images, report_accuracy
from cellqc import registry
from cellqc.classification.training import fit_final_estimator
from cellqc.estimators.factory import compute_class_scores
from cellqc.extraction.extractor import PROPERTIES_ONLY_RECIPE
from cellqc.metrics.folds import make_grouped_folds

DEFAULT_RECIPE_NAMES = "kavitha", "joutsijoki", "texture"


def cross_validate(recipe, image_dataset, all_images, seed_count=10):
    """`all_images` is the data set of every image, from which the folds are made."""
    dataset, colony_ids = image_dataset.build_dataset(recipe), get_colony_ids(all_images)
    image_rows, bad_index = np.array([row.index for row in dataset.rows]), dataset.classes.index("bad")
    report_result(f"{recipe.name}: images left out", len(colony_ids) - len(image_rows))
    frames = []
    for seed in range(seed_count):
        p_bad = np.full(len(colony_ids), np.nan)
        for _, test_rows in make_grouped_folds(all_images.labels, colony_ids, 5, seed):
            is_test = np.isin(image_rows, test_rows)
            training = dataset.select_rows(~is_test)
            estimator = fit_final_estimator(
                recipe, training.features, training.labels, training.groups, training.origins, seed
            )
            scores = compute_class_scores(estimator, dataset.features.values[is_test], len(dataset.classes))
            p_bad[image_rows[is_test]] = softmax(scores, axis=1)[:, bad_index]
        frames.append(pd.DataFrame({"seed": seed, "row": range(len(p_bad)), "p_bad": p_bad}))
    images = pd.concat(frames, ignore_index=True)
    return images.assign(colony=colony_ids[images.row], is_bad=all_images.labels[images.row] == bad_index)


def main(names):
    image_dataset = open_colony_images()
    all_images = image_dataset.build_dataset(PROPERTIES_ONLY_RECIPE)
    for name in names or DEFAULT_RECIPE_NAMES:
        recipe = registry.get_recipe(name)
        report_accuracy(name, cross_validate(recipe, image_dataset, all_images))


if __name__ == "__main__":
    main(sys.argv[1:])
