"""The experiments of the thesis's Tables 6.1-6.8, run again beside its published figures."""

from factorcorr.reproduce.experiments import ESTIMATORS, Outcome, Setting, run, settings

__all__ = ["ESTIMATORS", "Outcome", "Setting", "run", "settings"]
