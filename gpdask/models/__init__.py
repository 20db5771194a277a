"""Models: frozen specifications, which can also be written as text."""

from gpdask.models.alphabet import bayes_lasso, bayesa, bayesb, bayesc, brr
from gpdask.models.bayesian_kernels import rkhs, rkhs_m
from gpdask.models.contract import DOSAGES, Estimates, Fit, Model, Panel, Training
from gpdask.models.mixed import (
    MixedModel,
    categorical,
    combining,
    dominance,
    egblup,
    gaussian,
    gblup,
    gxe,
    kernel,
    multikernel,
    rrblup,
)
from gpdask.models.prediction import Candidates, LinearPredictor, Loadings, Predictor, Wants
from gpdask.models.prkhs import prkhs_e, prkhs_ne
from gpdask.models.tuning import tuned

__all__ = [
    "DOSAGES",
    "Candidates",
    "Estimates",
    "Fit",
    "LinearPredictor",
    "Loadings",
    "MixedModel",
    "Model",
    "Panel",
    "Predictor",
    "Training",
    "Wants",
    "bayes_lasso",
    "bayesa",
    "bayesb",
    "bayesc",
    "brr",
    "categorical",
    "combining",
    "dominance",
    "egblup",
    "gaussian",
    "gblup",
    "gxe",
    "kernel",
    "multikernel",
    "prkhs_e",
    "prkhs_ne",
    "rkhs",
    "rkhs_m",
    "rrblup",
    "tuned",
]
