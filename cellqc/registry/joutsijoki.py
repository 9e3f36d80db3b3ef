"""Joutsijoki 2016: mean SIFT, its classifiers and its future work."""

from cellqc.registry.types import ClassifierEntry, DescriptorEntry, Entry, Part, Recipe

_MEAN_TARGET = "cellqc.papers.joutsijoki.local_descriptors:compute_mean_descriptor"
_SAMPLE_TARGET = "cellqc.papers.joutsijoki.local_descriptors:sample_descriptors"
_STANDARDIZED_TARGET = "cellqc.papers.joutsijoki.untuned:StandardizedClassifier"

DESCRIPTORS = (
    DescriptorEntry("sift-mean", "Mean SIFT", _MEAN_TARGET, {"kind": "sift"}),
    DescriptorEntry("dense-sift", "Mean dense SIFT", _MEAN_TARGET, {"kind": "dense-sift"}),
    DescriptorEntry("liop", "Mean LIOP", _MEAN_TARGET, {"kind": "liop"}),
    DescriptorEntry(
        "sift-bag",
        "SIFT descriptors, for a bag",
        _SAMPLE_TARGET,
        {"kind": "sift"},
        local_descriptor_length=128,
    ),
    DescriptorEntry(
        "dense-sift-bag",
        "Dense SIFT descriptors, for a bag",
        _SAMPLE_TARGET,
        {"kind": "dense-sift"},
        local_descriptor_length=128,
    ),
    DescriptorEntry(
        "liop-bag",
        "LIOP descriptors, for a bag",
        _SAMPLE_TARGET,
        {"kind": "liop"},
        local_descriptor_length=144,
    ),
    DescriptorEntry(
        "intensity-histogram",
        "Intensity histogram",
        "cellqc.papers.joutsijoki.local_descriptors:compute_intensity_histogram",
    ),
)

STEPS = (
    Entry("bag-of-features", "Bag of features", "cellqc.papers.joutsijoki.bag_of_features:BagOfFeatures"),
    Entry("scatter", "Scatter selection", "cellqc.papers.joutsijoki.scatter:ScatterSelection"),
)

LEARNERS = (
    ClassifierEntry(
        "ls-svm", "Least-squares SVM", "cellqc.estimators.lssvm.classifier:LSSVM", supports_refit_scaling=True
    ),
    ClassifierEntry(
        "knn",
        "k-nearest neighbours",
        "cellqc.estimators.neighbors:TunedKNeighborsClassifier",
        supports_refit_scaling=True,
    ),
    ClassifierEntry("svm", "Support vector machine", "cellqc.estimators.svm:TunedSVC"),
    ClassifierEntry("tree", "Classification tree", _STANDARDIZED_TARGET, {"method": "tree"}),
    ClassifierEntry("lda", "Linear discriminant analysis", _STANDARDIZED_TARGET, {"method": "lda"}),
    ClassifierEntry("logistic", "Logistic regression", _STANDARDIZED_TARGET, {"method": "logistic"}),
    ClassifierEntry("naive-bayes", "Naive Bayes", _STANDARDIZED_TARGET, {"method": "naive-bayes"}),
    ClassifierEntry(
        "kernel-naive-bayes", "Kernel naive Bayes", "cellqc.papers.joutsijoki.untuned:KernelNaiveBayes"
    ),
)

SUITES = (
    Entry(
        "joutsijoki",
        "85 classifiers (Joutsijoki 2016)",
        "cellqc.papers.joutsijoki.suites:build_classifier_suite",
    ),
    Entry(
        "descriptors",
        "Descriptors against classifiers",
        "cellqc.papers.joutsijoki.suites:build_descriptor_suite",
    ),
)

RECIPES = (Recipe("joutsijoki", "Mean SIFT and k-NN (Joutsijoki 2016)", (Part("sift-mean"),), Part("knn")),)
