"""Conformance suites that plugins run on what they provide."""
