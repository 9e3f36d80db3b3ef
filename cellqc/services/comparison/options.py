"""The options of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cellqc import registry
from cellqc.classification.suite import Suite, ValidationProtocol
from cellqc.core.errors import InvalidParameterError
from cellqc.evaluation.comparison.plan import get_default_repeat_count
from cellqc.metrics.class_merging import ClassMerges, make_one_vs_rest_merges
from cellqc.papers.joutsijoki.suites import get_pipeline_steps
from cellqc.registry import Part, Recipe

MAX_REPEATS = 100


@dataclass(frozen=True)
class ComparisonOptions:
    suite: str = "joutsijoki"
    # "paper" selects the protocol of the suite's publication.
    protocol: Literal["folds", "loo", "paper"] = "folds"
    folds: int = 5
    repeats: int | None = None
    seed: int = 0
    # Overrides the suite's descriptor.
    descriptor: str | None = None
    # A step that selects features, such as "scatter" or "fisher".
    select: str | None = None
    # The reference recipe that the suite is compared with, by name or as JSON.
    reference: str | dict | None = "default"
    versus_rest: str | None = None
    merges: dict[str, list[str]] = field(default_factory=dict)
    # The critical error, as [true class, predicted class].
    feared: list[str] | None = None
    # Refit the z-scores in every inner fold and binary classifier, as Joutsijoki 2016 does. It takes hours.
    refit_scaling: bool = False

    def __post_init__(self) -> None:
        if self.protocol not in ("folds", "loo", "paper"):
            raise InvalidParameterError(
                f"There is no protocol called {self.protocol!r}. Choose from: folds, loo, paper."
            )
        if self.folds < 2 or not (self.repeats is None or 1 <= self.repeats <= MAX_REPEATS):
            raise InvalidParameterError(f"Use 2 or more folds, and from 1 to {MAX_REPEATS} repeats.")
        if self.versus_rest and self.merges:
            raise InvalidParameterError("Ask for one class against the rest or for merged classes, not both.")

    def resolve_merges(self, classes: Sequence[str]) -> ClassMerges:
        return make_one_vs_rest_merges(self.versus_rest, classes) if self.versus_rest else self.merges

    def resolve_protocol(self, suite: Suite, sample_count: int) -> ValidationProtocol:
        if self.protocol != "paper":
            return ValidationProtocol(
                self.protocol, self.folds, self.repeats or get_default_repeat_count(sample_count)
            )
        if suite.paper_protocol is None:
            raise InvalidParameterError(
                f"The suite {self.suite!r} has no protocol from a paper. Use folds or loo."
            )
        return replace(suite.paper_protocol, repeats=self.repeats or suite.paper_protocol.repeats)

    def apply_to_recipe(self, recipe: Recipe) -> Recipe:
        if self.descriptor:
            entry = registry.get_entry("descriptor", self.descriptor)
            steps = (*get_pipeline_steps(entry.name), *recipe.steps)
            recipe = replace(recipe, descriptors=(Part(entry.name),), steps=steps)
        if self.select:
            recipe = replace(
                recipe, steps=(*recipe.steps, Part(registry.get_entry("step", self.select).name))
            )
        if self.refit_scaling and registry.get_classifier(recipe.learner.name).supports_refit_scaling:
            recipe = replace(
                recipe, learner=Part(recipe.learner.name, {"scaling": "refit"} | recipe.learner.settings)
            )
        return recipe


def encode_options(options: ComparisonOptions) -> dict[str, Any]:
    """Return `options` in the form that a comparison's summary stores."""
    return {
        "suite": options.suite,
        "protocol": options.protocol,
        "folds": options.folds,
        "repeats": options.repeats,
        "seed": options.seed,
        "descriptor": options.descriptor,
        "select": options.select,
        "reference": options.reference,
        "versus_rest": options.versus_rest,
        "merges": options.merges,
        "feared": options.feared,
        "refit_scaling": options.refit_scaling,
    }


def decode_options(selected_options: dict[str, Any]) -> ComparisonOptions:
    """Build the options from those that a job stores, using defaults for the rest."""
    all_options = encode_options(ComparisonOptions()) | selected_options
    return ComparisonOptions(
        suite=all_options["suite"],
        protocol=all_options["protocol"],
        folds=all_options["folds"],
        repeats=all_options["repeats"],
        seed=all_options["seed"],
        descriptor=all_options["descriptor"],
        select=all_options["select"],
        reference=all_options["reference"],
        versus_rest=all_options["versus_rest"],
        merges=all_options["merges"],
        feared=all_options["feared"],
        refit_scaling=all_options["refit_scaling"],
    )


def parse_merges(texts: Sequence[str]) -> dict[str, list[str]]:
    """Parse `texts` such as "poor=semigood,bad" into the member classes of each merged class."""
    merges: dict[str, list[str]] = {}
    for text in texts:
        name, _, members = text.partition("=")
        if not name.strip() or not members.strip():
            raise InvalidParameterError(f"Write a merge as NEW=one,other, not {text!r}.")
        merges.setdefault(name.strip(), []).extend(filter(None, map(str.strip, members.split(","))))
    return merges
