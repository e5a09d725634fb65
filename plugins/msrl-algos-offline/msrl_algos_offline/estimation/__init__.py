"""Estimates the value of a policy from logs of another."""
