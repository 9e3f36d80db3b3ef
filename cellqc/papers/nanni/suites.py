"""The comparisons of Nanni et al. 2016."""

from cellqc import registry
from cellqc.classification.suite import Suite, SuiteMethod, ValidationProtocol
from cellqc.registry import Part, Recipe

# The paper's titles, where they differ from the uppercased name.
PAPER_TITLES = {
    "size-bsif": "Size_Bsif",
    "full-bsif": "Full_Bsif",
    "mlpqens": "MLPQens",
    "coalbp": "CoALBP",
    "morph": "Morph",
}
VARIANTS = {
    "Comb": {"images": "comb"},
    "O+Wa+OR": {"images": "o+wa+or"},
    "All": {"masks": "all"},
    "All+O": {"masks": "all+o"},
}
# COLORS beat every texture method on the paper's RPE images, so both suites show it.
COMMON_DESCRIPTORS = (
    "lbp",
    "ltp",
    "lpq",
    "lcp",
    "mlcp",
    "clbp",
    "riclbp",
    "wld",
    "bsif",
    "size-bsif",
    "full-bsif",
    "colors",
)
RPE_ONLY_DESCRIPTORS = (
    "lbp-ri",
    "ltp-ri",
    "lbp-hf",
    "hog",
    "ntlbp",
    "dense",
    "dense-ri",
    "morph",
    "coalbp",
    "mlpq",
    "mlpqens",
    "mlqp",
)


def build_main_suite() -> Suite:
    """Build the suite for the paper's main table."""
    variant_methods = [
        _build_method(f"{variant.lower()}-{name}", _get_paper_title(name), variant, Part(name, settings))
        for variant, settings in VARIANTS.items()
        for name in ("ltp", "riclbp", "lpq")
    ]
    ensembles = [
        _build_method(name, title, "Alone", *registry.get_recipe(name).descriptors)
        for name, title in (("nanni-f", "F"), ("nanni-rpe", "RPE ensemble"))
    ]
    return _build_suite(
        [*map(_build_single_descriptor_method, COMMON_DESCRIPTORS), *variant_methods, *ensembles]
    )


def build_descriptor_suite() -> Suite:
    """Build a suite of every descriptor on the original image, with selection where the paper applies it."""
    selection_methods = [
        _build_method(f"sffs-{name}", _get_paper_title(name), "SFFS", Part(f"{name}-loci"), classifier="sffs")
        for name in ("mlqp", "mlcp")
    ]
    return _build_suite(
        [*map(_build_single_descriptor_method, COMMON_DESCRIPTORS + RPE_ONLY_DESCRIPTORS), *selection_methods]
    )


def _get_paper_title(name: str) -> str:
    return PAPER_TITLES.get(name, name.upper().replace("-RI", " ri"))


def _build_single_descriptor_method(name: str) -> SuiteMethod:
    return _build_method(name, _get_paper_title(name), "Alone", Part(name))


def _build_method(
    name: str, row: str, column: str, *parts: Part, classifier: str = "sum-rule"
) -> SuiteMethod:
    title = row if column == "Alone" else f"{column}({row})"
    return SuiteMethod(Recipe(name, title, parts, Part(classifier), regions=Part("subwindows")), row, column)


def _build_suite(methods: list[SuiteMethod]) -> Suite:
    return Suite(
        methods,
        row_title="Descriptor",
        column_title="Ensemble",
        paper_protocol=ValidationProtocol("folds", folds=10),
    )
