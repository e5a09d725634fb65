"""Stands in for the real SMAC package in tests of the adapter."""
