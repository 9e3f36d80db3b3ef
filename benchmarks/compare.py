"""The 85 methods: speed, memory, and the bias of model selection. The features are synthetic.

Name any of loo, peer, shuffled and large to run only those. The section "virus" runs the suites joutsijoki
and nanni on that whole dataset, and only when it is named.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, LeaveOneOut

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result, run_command
from cellqc.estimators.lssvm.kernels import PARAMETER_GRID, Kernel, PairwiseMatrices
from cellqc.estimators.lssvm.schemes import MulticlassScheme
from cellqc.estimators.lssvm.search import run_nested_leave_one_out
from cellqc.reports.comparison.conclusions import is_better_than_baseline
from cellqc.services.comparison.files import compare

GRADES = np.array(["bad", "good", "semigood"])
PERMUTATION_COUNT = 12


def generate_features(sample_count, seed=0):
    """Return 128 correlated, heavy-tailed features and labels in the paper's class proportions."""
    rng = np.random.default_rng(seed)
    labels = np.repeat([0, 1, 2], np.array([41, 74, 58]) * sample_count // 173)
    latent_factors = rng.standard_t(5, (sample_count, 12)) + 0.5 * rng.normal(size=(3, 12))[labels]
    return latent_factors @ rng.normal(size=(12, 128)) + rng.normal(size=(sample_count, 128)), labels


def write_table(directory, X, labels):
    path = directory / "features.csv"
    pd.DataFrame(X).add_prefix("f").assign(label=GRADES[labels]).to_csv(path, index=False)
    return path


def time_command(name, table_path, target, *options):
    start = time.perf_counter()
    command = [sys.executable, "-m", "cellqc", "compare", table_path, "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        results = json.load(process.stdout)["results"]
        usage = os.wait4(process.pid, 0)[2]
    report_result(f"{name}: seconds for the whole command", time.perf_counter() - start, target)
    report_result(f"{name}: processor seconds", usage.ru_utime + usage.ru_stime)
    report_result(f"{name}: peak GB", usage.ru_maxrss / 1e6, "under 2")
    report_result(
        f"{name}: arrangements that finished", sum(not result["failure"] for result in results), "85"
    )


def time_leave_one_out(directory):
    time_command(
        "Nested leave-one-out, 173",
        write_table(directory, *generate_features(173)),
        "20",
        "--protocol",
        "loo",
    )


def time_large_dataset(directory):
    time_command("Default protocol, 1,730", write_table(directory, *generate_features(1730)), "300")


def time_virus_suites(directory):
    for suite in ("joutsijoki", "nanni"):
        seconds, peak_gb = run_command(
            "compare",
            DATA_DIRECTORY / "virus-kylberg",
            "--suite",
            suite,
            "--recipe",
            "none",
            workspace=directory / suite,
        )
        report_result(
            f"The suite {suite} on 15 virus classes: seconds, at a peak of {peak_gb:.1f} GB", seconds, "600"
        )


def compare_with_grid_search(directory):
    """Time one RBF classifier. Kernel ridge is the LS-SVM without its bias, and both get standardized
    features.
    """
    X, labels = generate_features(173)
    X, labels = (X - X.mean(axis=0)) / X.std(axis=0), (labels == 1).astype(int)

    def run_closed_form():
        run_nested_leave_one_out(
            PairwiseMatrices(X, X), labels, np.arange(173), Kernel("rbf"), [MulticlassScheme("ovo", (0, 1))]
        )

    grid = {"alpha": [1 / 32, 32], "gamma": [1 / (2 * sigma**2) for sigma in (8, 256)]}
    search = GridSearchCV(
        KernelRidge(kernel="rbf"),
        grid,
        cv=LeaveOneOut(),
        scoring=lambda estimator, x, y: np.mean(estimator.predict(x) * y > 0),
    )
    partial_seconds = measure_min_time(lambda: search.fit(X[1:], 2 * labels[1:] - 1), 1, time.process_time)
    extrapolated_seconds, closed_form_seconds = (
        partial_seconds * len(PARAMETER_GRID) ** 2 / 4 * 173,
        measure_min_time(run_closed_form, 2, time.process_time),
    )
    report_result(
        "GridSearchCV: processor hours, from 4 of 961 settings in 1 of 173 folds", extrapolated_seconds / 3600
    )
    report_result("Closed form: processor seconds, all of it", closed_form_seconds)
    report_result("Times faster", round(extrapolated_seconds / closed_form_seconds), "5000")


def measure_selection_bias(directory):
    X, labels = generate_features(173)
    best_accuracies, selected_accuracies, recommendation_count = [], [], 0
    for seed in range(PERMUTATION_COUNT):
        table_path = write_table(directory, X, np.random.default_rng(seed).permutation(labels))
        summary = compare(table_path, repeats=1, seed=seed).summary
        best_accuracies.append(max(result["accuracy"] or 0 for result in summary["results"]))
        selected_accuracies.append(summary["pick_the_winner"]["accuracy"])
        recommendation_count += is_better_than_baseline(summary)
    report_result(
        f"Shuffled labels, mean of {PERMUTATION_COUNT}: the best of 85 scores",
        float(np.mean(best_accuracies)),
    )
    report_result(
        f"Shuffled labels, mean of {PERMUTATION_COUNT}: pick the winner",
        float(np.mean(selected_accuracies)),
        "at most 0.428",
    )
    report_result(
        "Its standard error", float(np.std(selected_accuracies, ddof=1) / np.sqrt(PERMUTATION_COUNT))
    )
    report_result("Runs that recommend a model", recommendation_count)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        sections = {
            "loo": time_leave_one_out,
            "peer": compare_with_grid_search,
            "shuffled": measure_selection_bias,
            "large": time_large_dataset,
            "virus": time_virus_suites,
        }
        for section_name, run_section in sections.items():
            if section_name in sys.argv[1:] or not sys.argv[1:] and section_name != "virus":
                run_section(Path(temporary_directory))
