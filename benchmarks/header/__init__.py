"""The latency of policies exported as C headers."""
