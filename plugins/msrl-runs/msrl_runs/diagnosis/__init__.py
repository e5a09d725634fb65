"""Looks for signs of failed learning in a run's metrics, and suggests what to try."""

from msrl_runs.diagnosis.report import diagnose
from msrl_runs.diagnosis.symptoms import Symptom

__all__ = ["Symptom", "diagnose"]
