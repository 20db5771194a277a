import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gpdask.analysis.metrics import METRICS, Scorer


@given(seed=st.integers(0, 1000), size=st.integers(12, 40), decimals=st.sampled_from([0, 1, 8]))
def test_metrics_equal_scipys(seed, size, decimals):
    random = np.random.default_rng(seed)
    predicted, observed = (2 * random.normal(size=(2, size))).round(decimals)
    observed[random.choice(size, 3)] = np.nan
    scorer = Scorer(predicted[None], observed)
    x, y = predicted[~np.isnan(observed)], observed[~np.isnan(observed)]
    assert scorer.accuracy() == pytest.approx(stats.pearsonr(x, y)[0])
    assert scorer.rank_correlation() == pytest.approx(stats.spearmanr(x, y)[0])
    assert scorer.slope() == pytest.approx(stats.linregress(x, y).slope)
    assert scorer.mse() == pytest.approx(np.mean((x - y) ** 2))
    if decimals == 8:
        top = round(0.3 * len(x))
        shared = set(np.argsort(-x)[:top]) & set(np.argsort(-y)[:top])
        assert scorer.top_overlap(0.3) == pytest.approx(len(shared) / top)


def test_constant_and_failed_predictions():
    scorer = Scorer(np.array([np.full(20, 0.1), np.full(20, np.nan)]), np.arange(20.0))
    constant, failed = np.transpose([getattr(scorer, name)() for name in METRICS])
    assert constant == pytest.approx([0, np.mean((np.arange(20) - 0.1) ** 2), 0, 0, 0.1])
    assert np.isnan(failed).all()


@pytest.mark.parametrize("observed", [[], [1, 2, np.nan], [3, 3, 3]])
def test_nothing_to_rank(observed):
    scorer = Scorer(np.arange(len(observed), dtype=float)[None], np.array(observed, float))
    assert np.isnan([getattr(scorer, name)() for name in METRICS]).all()
