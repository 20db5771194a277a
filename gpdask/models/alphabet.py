"""The Bayesian alphabet: the priors of a marker's effect."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpdask.errors import flag, number_between
from gpdask.models.marker_model import MarkerModel, ScalePrior, Units
from gpdask.models.sampled import (
    register,
)
from gpdask.numerics import marker_priors as priors
from gpdask.numerics.arrays import Floats


@dataclass(frozen=True, kw_only=True, repr=False)
class _InverseChiSquare(MarkerModel):
    """`df` and `scale` give the prior of an effect's variance. The default scale is from `r2`."""

    df: float = 5
    scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("df", "scale")

    def prior_scale(self, units: Units) -> float:
        if self.scale is not None:
            return self.scale / units.effect_variance
        return self.r2 * (self.df + 2) / units.total_variance / self.inclusion_prior()[0]


@dataclass(frozen=True, kw_only=True, repr=False)
class BRR(_InverseChiSquare):
    """Bayesian ridge regression: all effects share one variance, which `variance` fixes."""

    name: ClassVar[str] = "brr"
    variance: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("variance")

    def scale_prior(self, units: Units) -> ScalePrior:
        prior = priors.VariancePrior(
            self.df, self.prior_scale(units), (self.variance or 0) / units.effect_variance
        )
        return ScalePrior(
            priors.COMMON, prior.start, self.df, prior.scale, is_fixed=bool(prior.fixed)
        )

    def scale_trace(self, trace: Floats, units: Units) -> dict[str, Floats]:
        return {"marker_variance": trace[..., priors.SCALE] * units.effect_variance}


@dataclass(frozen=True, kw_only=True, repr=False)
class BayesA(_InverseChiSquare):
    """Each effect has its own variance.

    Their scale has a Gamma prior with this `shape` and its mode at `scale`, unless `fix_scale`.
    """

    name: ClassVar[str] = "bayesa"
    shape: float = 1.1
    fix_scale: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        number_between("shape", self.shape, 1, np.inf, ends=False)
        flag("fix_scale", self.fix_scale)

    def scale_prior(self, units: Units) -> ScalePrior:
        mode = self.prior_scale(units)
        return ScalePrior(
            priors.STUDENT, mode, self.df, mode, self.shape, (self.shape - 1) / mode, self.fix_scale
        )

    def scale_trace(self, trace: Floats, units: Units) -> dict[str, Floats]:
        return {"scale": trace[..., priors.SCALE] * units.effect_variance}


@dataclass(frozen=True, kw_only=True, repr=False)
class _Selecting(MarkerModel):
    """An effect is not zero with the probability `inclusion`.

    That has a Beta prior worth `counts` markers beside a uniform one, unless `fix_inclusion`.
    """

    inclusion: float = 0.5
    counts: float = 10
    fix_inclusion: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (flag("fix_inclusion", self.fix_inclusion) and self.inclusion == 1):
            number_between("inclusion", self.inclusion, 0, 1, ends=False)
        number_between("counts", self.counts, 0, 1e12, ends=True)

    def inclusion_prior(self) -> tuple[float, float, float]:
        share = float(self.inclusion)
        if self.fix_inclusion:
            return share, 0.0, 0.0
        return share, self.counts * share + 1, self.counts * (1 - share) + 1


@dataclass(frozen=True, kw_only=True, repr=False)
class BayesB(_Selecting, BayesA):
    """BayesA, with most or some effects at zero."""

    name: ClassVar[str] = "bayesb"


@dataclass(frozen=True, kw_only=True, repr=False)
class BayesC(_Selecting, BRR):
    """Bayesian ridge regression, with most or some effects at zero."""

    name: ClassVar[str] = "bayesc"


@dataclass(frozen=True, kw_only=True, repr=False)
class BayesLasso(MarkerModel):
    """Effects are double exponential, with the rate λ/σₑ.

    λ² has a Gamma prior with this `shape` and its mode at `penalty` squared, unless `fix_penalty`.
    By default the penalty follows from `r2`.
    """

    name: ClassVar[str] = "bayes_lasso"
    penalty: float | None = None
    shape: float = 1.1
    fix_penalty: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("penalty")
        number_between("shape", self.shape, 1, np.inf, ends=False)
        flag("fix_penalty", self.fix_penalty)

    def scale_prior(self, units: Units) -> ScalePrior:
        mode = 2 * units.total_variance * (1 - self.r2) / self.r2
        if self.penalty is not None:
            mode = (self.penalty * units.codes_per_dosage) ** 2
        start = units.residual_start / mode
        return ScalePrior(
            priors.LAPLACE, start, 0, mode, self.shape, (self.shape - 1) / mode, self.fix_penalty
        )

    def scale_trace(self, trace: Floats, units: Units) -> dict[str, Floats]:
        squared = trace[..., priors.RESIDUAL] / trace[..., priors.SCALE]
        return {"penalty": np.sqrt(squared) / units.codes_per_dosage}


brr, bayesa, bayesb = (register(kind, presets=True) for kind in (BRR, BayesA, BayesB))
bayesc, bayes_lasso = register(BayesC), register(BayesLasso)
