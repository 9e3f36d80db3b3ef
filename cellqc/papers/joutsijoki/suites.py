"""The suites of Joutsijoki 2016: its 85 methods, and the descriptors that it names as future work."""

from collections.abc import Sequence

from cellqc import registry
from cellqc.classification.suite import Suite, SuiteMethod, ValidationProtocol
from cellqc.estimators.distances import METRIC_TITLES
from cellqc.registry import Part, Recipe

MEAN_SIFT = (Part("sift-mean"),)
KERNELS: dict[str, tuple[str, dict]] = {
    "linear": ("Linear", {"kernel": "linear"}),
    **{f"poly{n}": (f"Degree {n}", {"kernel": "polynomial", "degree": n}) for n in range(2, 7)},
    "rbf": ("RBF", {"kernel": "rbf"}),
}
WEIGHTING_TITLES = {"uniform": "equal votes", "inverse": "1/d", "squared-inverse": "1/d²"}
UNTUNED_TITLES = {"tree": "Tree", "lda": "LDA", "logistic": "Logistic", "naive-bayes": "Gaussian"}
DENSITY_KERNEL_TITLES = {
    "normal": "Normal",
    "box": "Box",
    "epanechnikov": "Epanechnikov",
    "triangle": "Triangle",
}


def get_pipeline_steps(descriptor: str, word_count: int = 128) -> tuple[Part, ...]:
    """Return a bag-of-features step if `descriptor` outputs raw local descriptors, else no steps."""
    length = registry.get_descriptor(descriptor).local_descriptor_length
    return (Part("bag-of-features", {"words": word_count, "length": length}),) if length else ()


def _build_scheme_settings(classes: Sequence[str]) -> dict[str, dict]:
    """Return the settings of each multiclass scheme, with classes in alphabetical order as in the paper.

    DAG 1, 2 and 3 evaluate the last, second-last or third-last class last. Tree 4, 5 and 6 split off the
    first, second or third class first. With two classes all eight schemes are one binary classifier.
    """
    if len(classes) < 3:
        return {"Binary": {"scheme": "ovo"}}
    order = sorted(range(len(classes)), key=lambda index: classes[index].casefold())
    schemes: dict[str, dict] = {"OVA": {"scheme": "ova"}, "OVO": {"scheme": "ovo"}}
    for index, last_class in enumerate(order[:-4:-1], 1):
        schemes[f"DAG {index}"] = {
            "scheme": "dag",
            "order": [*(class_index for class_index in order if class_index != last_class), last_class],
        }
    for index, root_class in enumerate(order[:3], 4):
        schemes[f"Tree {index}"] = {
            "scheme": "tree",
            "order": [root_class, *(class_index for class_index in order if class_index != root_class)],
        }
    return schemes


def build_classifier_suite(classes: Sequence[str]) -> Suite:
    """Build 85 methods for three or more `classes`, or 36 for two."""
    methods = []

    def add_method(name: str, title: str, row: str, column: str, classifier: Part) -> None:
        methods.append(SuiteMethod(Recipe(name, title, MEAN_SIFT, classifier), row, column))

    for scheme, scheme_settings in _build_scheme_settings(classes).items():
        for key, (kernel, settings) in KERNELS.items():
            name, row = f"ls-svm-{scheme.lower().replace(' ', '')}-{key}", f"LS-SVM {scheme}"
            add_method(name, f"{row} ({kernel})", row, kernel, Part("ls-svm", scheme_settings | settings))
    for weights, weighting_title in WEIGHTING_TITLES.items():
        for metric, metric_title in METRIC_TITLES.items():
            classifier = Part("knn", {"metric": metric, "weights": weights})
            column = metric_title[0].upper() + metric_title[1:]
            add_method(
                f"knn-{metric}-{weights}",
                f"k-NN ({metric_title}, {weighting_title})",
                f"k-NN, {weighting_title}",
                column,
                classifier,
            )
    for name, column in UNTUNED_TITLES.items():
        row = "Naive Bayes" if name == "naive-bayes" else "Untuned"
        add_method(name, registry.get_entry("learner", name).title, row, column, Part(name))
    for kernel, column in DENSITY_KERNEL_TITLES.items():
        classifier = Part("kernel-naive-bayes", {"kernel": kernel})
        add_method(
            f"naive-bayes-{kernel}", f"Kernel naive Bayes ({column})", "Naive Bayes", column, classifier
        )
    return Suite(methods, "Method", "Kernel, distance or kind", paper_protocol=ValidationProtocol("loo"))


def build_descriptor_suite() -> Suite:
    """Combine each descriptor with the paper's best k-NN, its best LS-SVM kernels and naive Bayes."""

    rows: dict[str, tuple[str, str, tuple[Part, ...]]] = {
        "sift-mean": ("Mean SIFT", "sift-mean", ()),
        "sift-scatter": ("Mean SIFT, Scatter selection", "sift-mean", (Part("scatter"),)),
        **{
            f"sift-bag{word_count}": (
                f"Bag of SIFT, {word_count} words",
                "sift-bag",
                get_pipeline_steps("sift-bag", word_count),
            )
            for word_count in (64, 128, 256)
        },
        "dense-sift": ("Mean dense SIFT", "dense-sift", ()),
        "dense-sift-bag": ("Bag of dense SIFT", "dense-sift-bag", get_pipeline_steps("dense-sift-bag")),
        "liop": ("Mean LIOP", "liop", ()),
        "liop-bag": ("Bag of LIOP", "liop-bag", get_pipeline_steps("liop-bag")),
        "intensity-histogram": ("Intensity histogram", "intensity-histogram", ()),
        "lbp": ("LBP", "lbp", ()),
        "hog": ("HOG", "hog", ()),
    }
    columns = {
        "knn": ("k-NN", Part("knn")),
        "linear": ("Linear LS-SVM", Part("ls-svm", {"kernel": "linear", "scheme": "ovo"})),
        "rbf": ("RBF LS-SVM", Part("ls-svm", {"kernel": "rbf", "scheme": "ova"})),
        "naive-bayes": ("Naive Bayes", Part("naive-bayes")),
    }
    methods = [
        SuiteMethod(
            Recipe(f"{name}-{key}", f"{row} with {column}", (Part(descriptor),), classifier, steps),
            row,
            column,
        )
        for name, (row, descriptor, steps) in rows.items()
        for key, (column, classifier) in columns.items()
    ]
    return Suite(methods, "Descriptor", "Classifier", paper_protocol=ValidationProtocol("loo"))
