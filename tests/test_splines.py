"""Smoothing-spline ANOVA, against gss::ssanova and against the dense formulas."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpdask.numerics.spline_anova import UnidentifiableError, fit_spline, interaction_cosines
from gpdask.numerics.tridiagonal import leading_eigenpairs

FITS = [
    "one_covariate",
    "additive_skip",
    "additive",
    "interaction_skip",
    "interaction",
    "interaction_basis30_skip",
]
TERMS = [(0,), (1,), (2,), (0, 1)]


@pytest.fixture(scope="module", params=FITS)
def gss(request, shared):
    folder = shared / "reference"
    peer = json.loads((folder / "ssanova_fits.json").read_text())[request.param]
    train, new = (pd.read_csv(folder / f"ssanova_{name}.csv").values.T for name in ("train", "new"))
    terms = [tuple(int(name[1]) - 1 for name in term.split(":")) for term in peer["terms"]]
    return peer, train[:5], train[5], new, terms


def kernels_in_use(terms):
    return np.array([[True, len(term) == 2, len(term) == 2] for term in terms])


def assert_agrees(fit, gss, tolerance):
    peer, x, y, new, _ = gss
    assert fit.spline.predict(x) == pytest.approx(peer["fitted"], abs=tolerance)
    assert fit.spline.predict(new) == pytest.approx(peer["predicted"], abs=tolerance)
    assert fit.spline.cosines(x, y) == pytest.approx(peer["cos_y"], abs=tolerance)


def test_gss_at_its_own_smoothing_parameters(gss):
    peer, x, y, _, terms = gss
    thetas = np.zeros((len(terms), 3))
    thetas[kernels_in_use(terms)] = 10 ** np.array(peer["log10_theta_over_nlambda"])
    fit = fit_spline(x, y, terms, peer["n_basis"], thetas)
    assert fit.gcv == pytest.approx(peer["gcv"], rel=1e-6)
    assert fit.degrees_of_freedom == pytest.approx(peer["trace_A"], rel=1e-5)
    assert fit.residual_variance == pytest.approx(peer["sigma2"], rel=1e-6)
    assert_agrees(fit, gss, 1e-5)


def test_gss_with_our_search(gss):
    peer, x, y, _, terms = gss
    fit = fit_spline(x, y, terms, peer["n_basis"], "quick" if peer["skip_iter"] else "full")
    if peer["skip_iter"]:
        assert fit.gcv == pytest.approx(peer["gcv"], rel=1e-4)
        ours = np.log10(fit.spline.thetas[kernels_in_use(terms)])
        assert ours == pytest.approx(peer["log10_theta_over_nlambda"], abs=1e-2)
    assert fit.gcv <= peer["gcv"] * (1 + 1e-3)
    assert_agrees(fit, gss, 1e-3 if peer["skip_iter"] else 1e-2)


def sample(seed, rows=70):
    random = np.random.default_rng(seed)
    x = random.normal(size=(3, rows))
    return x, np.sin(2 * x[0]) + x[0] * np.cos(x[1]) + 0.4 * random.normal(size=rows)


def dense(x, y, thetas, knots):
    """The fitted values and GCV score of TERMS, straight from the definitions."""
    t = (x - x.min(1, keepdims=True)) / np.ptp(x, axis=1, keepdims=True)
    t = (t + 0.05) / 1.1
    k1, gap = t - 0.5, np.abs(t[:, :, None] - t[:, None, :knots]) - 0.5
    k2 = (k1**2 - 1 / 12) / 2
    r = k2[:, :, None] * k2[:, None, :knots] - (gap**4 - gap**2 / 2 + 7 / 240) / 24
    line = k1[:, :, None] * k1[:, None, :knots]
    parts = [*r, r[0] * line[1], line[0] * r[1], r[0] * r[1]]
    kernel = np.tensordot(thetas[kernels_in_use(TERMS)], parts, 1)
    design = np.column_stack([np.ones(len(y)), *k1, k1[0] * k1[1], kernel])
    values, vectors = np.linalg.eigh(kernel[:knots])
    penalty = np.hstack([np.zeros((knots, 5)), (vectors * np.sqrt(values.clip(0))).T])
    top = np.linalg.qr(np.vstack([design, penalty]))[0][: len(y)]
    fitted = top @ (top.T @ y)
    return fitted, np.mean((y - fitted) ** 2) / (1 - 1.4 * (top**2).sum() / len(y)) ** 2


@given(st.integers(0, 10**6), st.integers(5, 40))
def test_the_quick_search_ends_at_a_minimum_of_the_dense_score(seed, knots):
    x, y = sample(seed)
    fit = fit_spline(x, y, TERMS, knots)
    fitted, score = dense(x, y, fit.spline.thetas, knots)
    assert fit.spline.predict(x) == pytest.approx(fitted, abs=1e-6)
    assert fit.gcv == pytest.approx(score, rel=1e-6)
    for factor in (0.9, 1.1):
        assert dense(x, y, factor * fit.spline.thetas, knots)[1] > score * (1 - 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_no_single_theta_improves_on_the_full_search(seed):
    x, y = sample(seed)
    fit = fit_spline(x, y, TERMS, search="full")
    assert fit.gcv < fit_spline(x, y, TERMS).gcv
    for place in np.argwhere(kernels_in_use(TERMS)):
        for factor in (0.8, 1.25):
            thetas = fit.spline.thetas.copy()
            thetas[tuple(place)] *= factor
            assert dense(x, y, thetas, 30)[1] > fit.gcv * (1 - 1e-5)


def test_screening_is_a_fit_of_each_pair():
    x, y = sample(1)
    expected = np.zeros((3, 3))
    for i, j in [(0, 1), (0, 2), (1, 2)]:
        expected[i, j] = fit_spline(x, y, [(i,), (j,), (i, j)]).spline.cosines(x, y)[2]
    assert interaction_cosines(x, y) == pytest.approx(expected, abs=1e-9)
    assert expected.argmax() == 1


def test_beyond_its_domain_a_spline_is_constant():
    x, y = sample(2)
    spline = fit_spline(x, y, TERMS[:2]).spline
    edge = x[0].max() + 0.05 * np.ptp(x[0])
    new = np.array([[edge - 1e-9, edge + 1, 1e300], [0, 0, 0], [1e9, 0, 0]])
    assert np.ptp(spline.predict(new)) < 1e-7
    assert spline.is_clamped(new).tolist() == [False, True, True]


@pytest.mark.parametrize("search", ["quick", "full"])
@pytest.mark.parametrize("slope", [0, 2])
def test_a_response_that_the_linear_parts_explain(search, slope):
    x, _ = sample(3)
    y = 0.1 + slope * x[1]
    assert fit_spline(x, y, TERMS, search=search).spline.predict(x) == pytest.approx(y, abs=1e-7)


@pytest.mark.parametrize("search", ["quick", "full"])
def test_repeated_knots_add_nothing(search):
    x, y = sample(4)
    x[:, 20:30] = x[:, :10]
    x[2] = x[2] > 0
    fit = fit_spline(x, y, TERMS, 30, search)
    fewer = fit_spline(x, y, TERMS, 20, fit.spline.thetas)
    assert fit.spline.predict(x) == pytest.approx(fewer.spline.predict(x), abs=1e-6)


def test_terms_that_cannot_be_told_apart_are_refused():
    x, y = sample(5)
    with pytest.raises(UnidentifiableError, match="7 rows can support 3 terms at most, not 4"):
        fit_spline(x[:, :7], y[:7], TERMS)
    for third in (x[0] - 2 * x[1], 1.0):
        x[2] = third
        with pytest.raises(UnidentifiableError, match="collinear"):
            fit_spline(x, y, TERMS)
    assert not interaction_cosines(x, y)[:, 2].any()


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0.01, 1))
def test_leading_eigenpairs(size, rank, share):
    roots = np.random.default_rng(size).normal(size=(size, rank))
    matrix = roots @ roots.T
    values, vectors = leading_eigenpairs(np.tril(matrix), share)
    assert values == pytest.approx(np.linalg.eigvalsh(matrix)[::-1][: len(values)], abs=1e-9)
    assert values[:-1].sum() < share * matrix.trace() <= values.sum() * (1 + 1e-9)
    assert vectors @ matrix == pytest.approx(values[:, None] * vectors, abs=1e-9)
    assert vectors @ vectors.T == pytest.approx(np.eye(len(values)), abs=1e-9)
