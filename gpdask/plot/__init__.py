"""Figures. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from gpdask.plot.comparisons import clustering, differences, power, ranks, sensitivity
from gpdask.plot.fits import accuracy, convergence, cost, predictions
from gpdask.plot.genome import components, grm, marker_effects

__all__ = [
    "accuracy",
    "clustering",
    "components",
    "convergence",
    "cost",
    "differences",
    "grm",
    "marker_effects",
    "power",
    "predictions",
    "ranks",
    "sensitivity",
]
