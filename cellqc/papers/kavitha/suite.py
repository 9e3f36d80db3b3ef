"""The comparison in Kavitha et al. (2017): a V-CNN and an SVM, on shape, on texture and on both."""

from dataclasses import replace

from cellqc import registry
from cellqc.classification.suite import Suite, SuiteMethod, ValidationProtocol
from cellqc.registry import Part


def build_suite() -> Suite:
    base_recipe = registry.get_recipe("kavitha")
    shape, texture = base_recipe.descriptors
    feature_sets = {"Shape": (shape,), "Texture": (texture,), "Combined": (shape, texture)}
    classifiers = {"V-CNN": base_recipe.learner, "SVM": Part("svm", {"C": 1, "gamma": 2, "scaling": "range"})}
    methods = [
        SuiteMethod(
            replace(
                base_recipe,
                name=f"{row}-{column}".lower(),
                title=f"{row} on {column.lower()} features",
                descriptors=descriptors,
                learner=classifier,
            ),
            row,
            column,
        )
        for row, classifier in classifiers.items()
        for column, descriptors in feature_sets.items()
    ]
    return Suite(methods, "Classifier", "Features", paper_protocol=ValidationProtocol("folds", folds=5))
