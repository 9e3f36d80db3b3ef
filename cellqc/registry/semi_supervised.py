"""The five classifiers of Sigdel 2014, and the suites that compare them."""

from cellqc.registry.types import ClassifierEntry, Entry

LEARNERS = (
    ClassifierEntry("sigdel-nb", "Naive Bayes", "sklearn.naive_bayes:GaussianNB"),
    ClassifierEntry("sigdel-smo", "Linear SVM (SMO)", "cellqc.papers.sigdel.weka:LinearSMO"),
    ClassifierEntry("sigdel-mlp", "Multilayer perceptron", "cellqc.papers.sigdel.perceptron:Perceptron"),
    ClassifierEntry(
        "sigdel-j48",
        "Decision tree (J48)",
        "sklearn.tree:DecisionTreeClassifier",
        {"criterion": "entropy", "min_samples_leaf": 2},
    ),
    ClassifierEntry("sigdel-rf", "Random forest", "cellqc.papers.sigdel.weka:WekaForest"),
)

SUITES = (
    Entry(
        "sigdel",
        "Sigdel 2014: self-training and YATSI from few labels",
        "cellqc.papers.sigdel.suite:build_study",
    ),
    Entry(
        "sigdel-full",
        "Sigdel 2014, at every confidence and neighbour count",
        "cellqc.papers.sigdel.suite:build_study",
        {"thresholds": [0.8, 0.9, 0.95], "neighbours": [10, 20, 30]},
    ),
)
