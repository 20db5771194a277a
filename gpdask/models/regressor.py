"""Any regressor with scikit-learn's interface, as a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpdask.errors import InputError
from gpdask.models.contract import DOSAGES, Estimates, Fit, Model, Need, Panel
from gpdask.models.prediction import PREDICTION, Candidates, Predictor, Wants
from gpdask.models.training import Training
from gpdask.numerics.arrays import Floats, Indices

MOST_FEATURE_CELLS = 2**29


def is_regressor(thing: object) -> bool:
    has_methods = all(hasattr(thing, name) for name in ("fit", "predict", "get_params"))
    return has_methods and not isinstance(thing, type)


@dataclass(frozen=True, repr=False, eq=False)
class Regressor(Model):
    """Each fit gives a fresh clone the centred dosages, and seeds whatever was left unseeded."""

    estimator: Any

    def __post_init__(self) -> None:
        from sklearn.base import is_classifier

        if is_classifier(self.estimator):
            raise InputError(f"{self} is a classifier. Use a regressor.")

    def __repr__(self) -> str:
        return " ".join(repr(self.estimator).split())

    @property
    def needs(self) -> Sequence[Need[Any]]:
        return [DOSAGES]

    def fit(self, panel: Panel, training: Training) -> "RegressorFit":
        from sklearn.base import clone

        features = _features(panel, training.lines)
        unseeded = [
            name
            for name, value in self.estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        fitted = []
        for values, seed in zip(training.values, training.seeds, strict=True):
            estimator = clone(self.estimator).set_params(**dict.fromkeys(unseeded, seed % 2**32))
            # Copies, since some estimators work in place.
            fitted.append(RegressorPredictor(estimator.fit(features.copy(), values.copy())))
        return RegressorFit(fitted)


@dataclass(frozen=True)
class RegressorPredictor(Predictor):
    estimator: Any

    @property
    def wants(self) -> Wants:
        return Wants(dosages=True)

    def predict(self, candidates: Candidates) -> dict[str, Floats]:
        values = self.estimator.predict(candidates.dosages.copy())
        return {PREDICTION: np.asarray(values, float).ravel()}


@dataclass(frozen=True)
class RegressorFit(Fit):
    traits: Sequence[RegressorPredictor]

    @property
    def estimates(self) -> list[Estimates]:
        return [Estimates()] * len(self.traits)

    def predict(self, panel: Panel, lines: Indices) -> Floats:
        candidates = Candidates([], dosages=_features(panel, lines))
        return np.array([trait.predict(candidates)[PREDICTION] for trait in self.traits])

    def predictors(self, panel: Panel) -> Sequence[Predictor]:
        return self.traits


def _features(panel: Panel, lines: Indices) -> Floats:
    runs = panel[DOSAGES]
    if (cells := len(lines) * sum(len(run.means) for run in runs)) > MOST_FEATURE_CELLS:
        raise InputError(
            f"a regressor can take {MOST_FEATURE_CELLS:,} calls at most, not {cells:,}. Use fewer "
            "markers, as with genotypes.thin()"
        )
    return np.hstack([run.centred().T[lines] for run in runs])
