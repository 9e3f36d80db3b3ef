"""The precomputed tokens with which the demo runs without a download."""

from cellqc.registry.types import Entry

TOKEN_SOURCES = (Entry("demo", "The demo's synthetic fields", "cellqc.demo.tokens:DemoTokenSource"),)
