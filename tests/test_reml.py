import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.models.spectra import plan_spectra
from gpdask.models.training import Plots
from gpdask.numerics import lapack
from gpdask.numerics.dense_reml import DenseSolver
from gpdask.numerics.reml import fit_reml
from gpdask.numerics.spectral_reml import SpectralSolver, Spectrum
from tests import textbook


def dense(kernels, lines):
    return DenseSolver(Plots(lines).reduced(np.zeros((1, len(lines)))), list(kernels))


def problem(seed, lines, markers, heritability):
    random = np.random.default_rng(seed)
    kernels = textbook.kernels(textbook.random_markers(seed, lines, markers))[:3]
    genetic = random.multivariate_normal(np.zeros(lines), kernels.mean(axis=0), method="eigh")
    y = np.sqrt(heritability) * genetic + np.sqrt(1 - heritability) * random.normal(size=lines)
    training = np.sort(random.permutation(lines)[: lines * 4 // 5])
    design = np.vstack([np.ones(len(training)), random.normal(size=len(training))])
    return kernels, training, design, 5 + 3 * y[training]


def check_against_textbook(solution, kernels, training, design, y):
    parts = [kernel[np.ix_(training, training)] for kernel in kernels]
    variances = [*solution.variances, solution.residual_variance]
    likelihood, effects, projected = textbook.restricted_fit(parts, variances, y, design.T)
    assert solution.log_likelihood == pytest.approx(likelihood, abs=1e-6)
    np.testing.assert_allclose(solution.coefficients, effects, atol=1e-6)
    np.testing.assert_allclose(solution.weights, projected, atol=1e-6 * np.abs(projected).max())
    best = textbook.best_variances(parts, y, design.T)
    assert likelihood > textbook.restricted_fit(parts, best, y, design.T)[0] - 1e-6


@given(
    seed=st.integers(0, 10_000),
    lines=st.integers(10, 60),
    markers=st.sampled_from([5, 30, 200]),
    heritability=st.sampled_from([0, 0.3, 0.7, 0.99]),
    kernel=st.integers(0, 2),
)
def test_one_kernel_reaches_the_highest_peak(seed, lines, markers, heritability, kernel):
    kernels, training, design, y = problem(seed, lines, markers, heritability)
    (solution,) = fit_reml(SpectralSolver(Spectrum.of(kernels[kernel]), training), design, y[None])
    check_against_textbook(solution, [kernels[kernel]], training, design, y)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 10_000),
    markers=st.sampled_from([10, 200]),
    heritability=st.sampled_from([0, 0.5, 0.95]),
    count=st.integers(2, 3),
)
def test_a_sum_of_kernels_reaches_the_peak(seed, markers, heritability, count):
    kernels, training, design, y = problem(seed, 80, markers, heritability)
    (solution,) = fit_reml(dense(kernels[:count], training), design, y[None])
    check_against_textbook(solution, kernels[:count], training, design, y)


SOLVERS = {
    "spectral": lambda kernel, lines: SpectralSolver(Spectrum.of(kernel), lines),
    "dense": lambda kernel, lines: dense([kernel], lines),
    "the same kernel twice": lambda kernel, lines: dense([kernel, kernel], lines),
}


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
class TestOrdinaryEdgeCases:
    groups = np.repeat(np.arange(8), 5)
    kernel = (groups[:, None] == groups).astype(float)  # Identical lines, and rank 8.
    noise = np.random.default_rng(0).normal(size=40)

    def fit(self, solver, y, kernel=kernel):
        return fit_reml(solver(kernel, np.arange(40)), np.ones((1, 40)), y[None])[0]

    def test_balanced_groups_give_the_analysis_of_variance(self, solver):
        y = self.groups + self.noise
        within, between = (
            y.reshape(8, 5).var(axis=1, ddof=1).mean(),
            y.reshape(8, 5).mean(axis=1).var(ddof=1),
        )
        solution = self.fit(solver, y)
        assert solution.residual_variance == pytest.approx(within, rel=1e-5)
        assert solution.variances.sum() == pytest.approx(between - within / 5, rel=1e-5)

    def test_no_genetic_variance(self, solver):
        y = self.noise - self.noise.reshape(8, 5).mean(axis=1).repeat(5)
        solution = self.fit(solver, y)
        assert solution.variances.sum() == 0
        assert solution.residual_variance == pytest.approx(y.var(ddof=1))

    def test_no_residual_variance(self, solver):
        solution = self.fit(solver, self.groups * 1.0)
        fitted = solution.coefficients + solution.variances.sum() * self.kernel @ solution.weights
        np.testing.assert_allclose(fitted, self.groups, atol=1e-4)
        assert solution.residual_variance < 1e-4

    def test_a_constant_kernel(self, solver):
        solution = self.fit(solver, self.noise, np.ones((40, 40)))
        assert solution.variances.sum() == 0
        assert solution.coefficients == pytest.approx(self.noise.mean())

    def test_a_constant_trait(self, solver):
        solution = self.fit(solver, np.full(40, 0.1))
        assert solution.variances.sum() == solution.residual_variance == 0
        assert solution.coefficients == pytest.approx(0.1)


@pytest.mark.parametrize("size", [1, 47, 48, 49, 530])
def test_inverse_cholesky(size):
    root = np.random.default_rng(size).normal(size=(size, size + 3))
    matrix = root @ root.T
    whitener = matrix.copy()
    assert lapack.inverse_cholesky(whitener) == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(
        np.tril(whitener) @ np.linalg.cholesky(matrix), np.eye(size), atol=1e-9
    )
    assert np.isnan(lapack.inverse_cholesky(matrix - matrix[-1, -1] * 1.5 * np.eye(size)))


def test_spectra_are_shared_unless_a_trait_lacks_many_records():
    observed = np.ones((3, 1000), bool)
    observed[1, :2] = observed[2, :400] = False
    assert sorted(map(len, plan_spectra(observed, 0.9, fits=50))) == [600, 1000]
    assert plan_spectra(observed, 0.5, fits=2) == []
