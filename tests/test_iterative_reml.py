from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpdask as gp
from gpdask.data.simulation import SimulatedPanel
from gpdask.numerics.iterative_reml import Effort, Problem, fit_iteratively
from gpdask.numerics.reml import fit_reml
from gpdask.numerics.spectral_reml import SpectralSolver, Spectrum

SMALL = Effort(width=16, blocks=10)  # So that most of a small kernel is left to the probes.


@pytest.fixture(scope="module")
def families():
    panel = SimulatedPanel(1000, 2000, families=8, missing=0.05, seed=2)
    genotypes = gp.import_genotypes(panel.source())
    kernels = {name: gp.grm(genotypes, name).values for name in ("additive", "gaussian")}
    traits = [panel.trait(share, seed=i).phenotype for i, share in enumerate([0.2, 0.5, 0.9])]
    return kernels, np.array(traits)


def folds_of(traits, count):
    parts = [np.flatnonzero(np.arange(traits.shape[1]) % 11 != fold) for fold in range(count)]
    return [
        Problem(lines, np.ones((1, len(lines))), traits[:, lines], seed)
        for seed, lines in enumerate(parts)
    ]


def fit(kernel, problems, widths=None, **options):
    single = kernel.astype(np.float32)

    def product(vectors):
        if widths is not None:
            widths.append(len(vectors))
        return vectors @ single

    fits = dict(fit_iteratively(product, single.diagonal(), problems, **options))
    return [fits[position] for position in range(len(problems))]


def exact(kernel, problem):
    """By a decomposition of the records' kernel, scaled to equal residual variances."""
    roots = np.sqrt(np.ones(len(problem.lines)) if problem.weights is None else problem.weights)
    scaled = kernel[np.ix_(problem.lines, problem.lines)] * np.outer(roots, roots)
    solver = SpectralSolver(Spectrum.of(scaled), np.arange(len(roots)))
    return [
        replace(s, weights=s.weights * roots, log_likelihood=s.log_likelihood + np.log(roots).sum())
        for s in fit_reml(solver, problem.design * roots, problem.responses * roots)
    ]


def variances(solution):
    return np.array([*solution.variances, solution.residual_variance])


@pytest.mark.parametrize("name", ["additive", "gaussian"])
def test_families_match_the_exact_solver_in_few_products(families, name):
    kernel, problems, widths = families[0][name], folds_of(families[1], 2), []
    for problem, fits in zip(problems, fit(kernel, problems, widths, effort=SMALL), strict=True):
        held_out = np.delete(kernel, problem.lines, axis=0)[:, problem.lines]
        for ours, truth in zip(fits, exact(kernel, problem), strict=True):
            assert ours.converged
            # Where the exact residual variance is zero, ours stops at its floor of 0.001.
            np.testing.assert_allclose(variances(ours.solution), variances(truth), 0.05, 1e-3)
            predicted = held_out @ ours.solution.weights, held_out @ truth.weights
            assert np.corrcoef(predicted)[0, 1] > 0.999
    assert len(widths) < 50


@pytest.mark.parametrize("effort", [Effort(), SMALL], ids=["whole", "probed"])
def test_weights_effects_and_repeated_records_meet_the_dense_formulas(families, effort):
    random, kernel = np.random.default_rng(0), families[0]["additive"]
    lines, weights = random.integers(400, size=500), random.uniform(0.3, 4, 500) * 100
    design = np.vstack([np.ones(500), random.normal(size=(2, 500))])
    response = families[1][2, lines] + 10 * random.normal(size=500) / np.sqrt(weights)
    response += [1e4, 3, -2] @ design
    problem = Problem(lines, design, response[None], 0, weights)
    [[ours]], [truth] = fit(kernel, [problem], effort=effort), exact(kernel, problem)
    solution, is_whole = ours.solution, effort is not SMALL
    np.testing.assert_allclose(variances(solution), variances(truth), 1e-4 if is_whole else 0.05)

    among = kernel[np.ix_(lines, lines)]
    covariance = solution.variances[0] * among + np.diag(solution.residual_variance / weights)
    inverse = np.linalg.inv(covariance)
    information = design @ inverse @ design.T
    coefficients = np.linalg.solve(information, design @ inverse @ response)
    projected = inverse @ (residuals := response - coefficients @ design)
    determinants = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    np.testing.assert_allclose(solution.coefficients, coefficients, atol=1e-3)
    np.testing.assert_allclose(solution.weights, projected, atol=2e-3 * abs(projected).max())
    assert solution.log_likelihood == pytest.approx(
        -(determinants + residuals @ projected) / 2, abs=1e-3 if is_whole else 1
    )
    assert ours.spread == pytest.approx(among.diagonal().mean() - among.mean(), rel=1e-5)


def test_a_fit_depends_on_its_own_records_and_seed_alone(families):
    kernel, problems = families[0]["additive"], folds_of(families[1], 3)
    together = fit(kernel, problems, effort=SMALL)[1][1].solution
    alone = replace(problems[1], responses=problems[1].responses[1:2])
    own = np.isin(range(len(kernel)), alone.lines)
    scrambled = np.where(np.outer(own, own), kernel, 7.0)
    [[apart]] = fit(scrambled, [alone], effort=SMALL)
    np.testing.assert_allclose(variances(apart.solution), variances(together), rtol=1e-5)
    np.testing.assert_allclose(apart.solution.weights, together.weights, atol=1e-4)
    [[reseeded]] = fit(kernel, [replace(alone, seed=9)], effort=SMALL)
    assert not np.allclose(variances(reseeded.solution), variances(together), rtol=1e-4)


def test_memory_bounds_how_many_folds_share_a_product(families):
    kernel, problems, widths = families[0]["additive"], folds_of(families[1][:1], 4), []
    memory = 2.5 * SMALL.memory(problems[0], len(kernel))
    assert len(fit(kernel, problems, widths, memory=memory, effort=SMALL)) == 4
    assert max(widths) == 2 * (SMALL.probes + 1)


def test_a_fit_that_is_cut_short_says_so(families):
    effort = replace(SMALL, most_steps=3)
    [fits] = fit(families[0]["additive"], folds_of(families[1][2:], 1), effort=effort)
    assert not fits[0].converged


@pytest.mark.parametrize("kind", ["zero", "constant"])
def test_a_kernel_or_a_trait_without_variation(kind):
    traits = np.array([np.random.default_rng(0).normal(size=300), np.full(300, 4.2)])
    problem = Problem(np.arange(300), np.ones((1, 300)), traits, 0)
    [[noise, flat]] = fit(np.full((300, 300), kind == "constant", float), [problem], effort=SMALL)
    np.testing.assert_allclose(variances(noise.solution), [0, traits[0].var(ddof=1)], rtol=1e-5)
    np.testing.assert_allclose(flat.solution.coefficients, 4.2)
    assert not variances(flat.solution).any()
    assert noise.converged


@settings(max_examples=60)
@given(st.integers(4, 260), st.integers(1, 300), st.sampled_from([0, 0.3, 1]), st.integers(-6, 6))
def test_any_rank_size_and_scale_reaches_the_exact_likelihood(lines, rank, signal, exponent):
    random = np.random.default_rng([lines, rank])
    factors = random.normal(size=(lines, rank)) / np.sqrt(rank)
    response = signal * factors @ random.normal(size=rank) + random.normal(size=lines)
    kernel = factors @ factors.T * 10.0**exponent
    problem = Problem(np.arange(lines), np.ones((1, lines)), response[None], 0)
    [[ours]], [truth] = fit(kernel, [problem], effort=SMALL), exact(kernel, problem)
    assert ours.converged
    assert ours.solution.log_likelihood == pytest.approx(
        truth.log_likelihood, abs=0.02 if lines <= 160 else 0.5
    )
