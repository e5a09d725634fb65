"""Says what the metrics of a run that went badly show, and what to try."""

from msrl_runs.diagnosis.report import diagnose
from msrl_runs.diagnosis.symptoms import Symptom

__all__ = ["Symptom", "diagnose"]
