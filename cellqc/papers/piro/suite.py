"""The comparison in Piro 2012: three classifiers on the same contrast histograms of cells."""

from dataclasses import replace

from cellqc import registry
from cellqc.classification.suite import Suite, SuiteMethod, ValidationProtocol
from cellqc.registry import Part


def build_suite() -> Suite:
    base_recipe = registry.get_recipe("piro")
    classifiers = {
        "unn": ("UNN", base_recipe.learner),
        "unn-pruned": (
            "UNN, a quarter kept as prototypes",
            Part("unn", base_recipe.learner.settings | {"keep": 0.25}),
        ),
        "knn": ("k-NN", Part("knn", {"metric": "cityblock", "k": 10, "scaling": "none"})),
        "svm": ("SVM", Part("svm")),
    }
    return Suite(
        [
            SuiteMethod(
                replace(base_recipe, name=name, title=title, learner=classifier), title, "Contrast histograms"
            )
            for name, (title, classifier) in classifiers.items()
        ],
        row_title="Learner",
        column_title="Descriptor",
        paper_protocol=ValidationProtocol("splits", repeats=10, test_fraction=0.5),
    )
