"""The side jobs of `plantbench run`, each as a Lightning callback."""

from plantbench.callbacks.cuda_graphs import CudaGraphs
from plantbench.callbacks.exact_resume import ExactResume
from plantbench.callbacks.history import History
from plantbench.callbacks.stop_on_nan import StopOnNaN
from plantbench.callbacks.time_budget import TimeBudget
from plantbench.callbacks.time_left import TimeLeft
from plantbench.callbacks.validated_weights import ValidatedWeights

__all__ = ["CudaGraphs", "ExactResume", "History", "StopOnNaN", "TimeBudget", "TimeLeft", "ValidatedWeights"]
