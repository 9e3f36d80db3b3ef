"""Cross-validated accuracy of recipes on the same folds: `python -m benchmarks.accuracy [RECIPE...]`."""

import sys

import numpy as np

from benchmarks.common import DATA_DIRECTORY, report_result
from cellqc import api
from cellqc.core.errors import CellQCError

SEEDS = range(3)
# Title, dataset name, fold count, grouping and targets.
PROTOCOLS = (
    ("virus, 10 folds", "virus-kylberg", 10, "none", "accuracy 93 (stretch 95), AUC 99.5"),
    ("Herlev, 5 random folds", "pap-herlev", 5, "none", "AUC 95.5 (stretch 96.8)"),
    ("Herlev, 5 folds by slide", "pap-herlev", 5, "auto", "accuracy 66 (stretch 70)"),
)

if __name__ == "__main__":
    print("Accuracy % (AUC %) at seed 0, then the mean of seeds 0 to 2")
    for recipe in sys.argv[1:] or ["default"]:
        for title, dataset_name, fold_count, groups, target in PROTOCOLS:
            try:
                evaluations = [
                    api.evaluate(
                        DATA_DIRECTORY / dataset_name, recipe, folds=fold_count, groups=groups, seed=seed
                    )
                    for seed in SEEDS
                ]
            except CellQCError as error:
                report_result(f"{recipe}: {title}", "failed", str(error))
                continue
            scores = 100 * np.array([[run["accuracy"], run["auc"]] for run in evaluations])
            formatted_scores = "{:.1f} ({:.1f}); {:.1f} ({:.1f})".format(*scores[0], *scores.mean(axis=0))
            report_result(f"{recipe}: {title}, {evaluations[0]['samples']} images", formatted_scores, target)
