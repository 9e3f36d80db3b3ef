"""Every registered method is tested against the capabilities that its entry declares."""

from inspect import signature
from pkgutil import resolve_name
from typing import get_args

import pytest

from cellqc import registry
from cellqc.estimators.capabilities import RestorableClassifier
from cellqc.estimators.factory import build_component
from cellqc.estimators.fusion.sum_rule import SumRuleClassifier
from cellqc.features.matrix import build_descriptor_arguments
from cellqc.registry import Part
from cellqc.registry.texture import HISTOGRAM_METHOD_TARGETS, VECTOR_METHOD_TARGETS
from tests.registry.contracts import assert_encoder_contract, assert_segmenter_contract


@pytest.mark.parametrize("kind", get_args(registry.Kind))
def test_entry_targets_are_callable(kind):
    assert registry.get_entries(kind)
    assert all(callable(entry.load()) for entry in registry.get_entries(kind).values())


@pytest.mark.parametrize("name", registry.get_entries("encoder"))
def test_encoder_satisfies_contract(name, encoder):
    assert_encoder_contract(name)


@pytest.mark.parametrize("name", registry.get_entries("finder"))
def test_segmenter_satisfies_contract(name, request):
    if registry.get_segmenter(name).encoder:
        request.getfixturevalue("encoder")
    assert_segmenter_contract(name)


@pytest.mark.parametrize("name", registry.get_entries("descriptor"))
def test_descriptor_accepts_settings_of_declared_capabilities(name):
    entry, arguments = registry.get_descriptor(name), build_descriptor_arguments(Part(name))
    if entry.supports_rescaling:
        arguments |= {"zoom": 1, "grid": None}
    for function in entry.load(), *([resolve_name(entry.tokens_target)] if entry.tokens_target else []):
        signature(function).bind("region", **arguments)
    parameter_names = signature(entry.load()).parameters
    assert entry.supports_derived_images == ("images" in parameter_names)
    assert entry.supports_masks == ("masks" in parameter_names)


@pytest.mark.parametrize("name", registry.get_entries("learner"))
def test_classifier_implements_declared_capabilities(name):
    entry, classifier = registry.get_classifier(name), build_component("learner", Part(name))
    assert entry.fuses_all_blocks == (type(classifier) is SumRuleClassifier)
    assert not entry.supports_refit_scaling or "scaling" in classifier.get_params()
    assert isinstance(classifier, RestorableClassifier) == hasattr(classifier, "get_fitted_state")


def test_texture_method_tables_cover_exactly_the_registered_methods():
    targets = HISTOGRAM_METHOD_TARGETS | VECTOR_METHOD_TARGETS
    entries = map(registry.get_descriptor, registry.get_entries("descriptor"))
    assert {entry.settings["method"] for entry in entries if entry.supports_derived_images} == set(targets)
    assert all(callable(resolve_name(target)) for target in targets.values())
