"""Fine-tuning a clone, estimating values from logs, and GAIL."""
