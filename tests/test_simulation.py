import hashlib
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

import gpdask as gp
from gpdask import cli
from gpdask.data.breeding import Architecture, Programme, Trait
from gpdask.data.genome import GeneticMap
from gpdask.data.simulation import SimulatedPanel
from gpdask.numerics.reml import fit_reml
from gpdask.numerics.spectral_reml import SpectralSolver, Spectrum

BIPARENTAL = {"families": 1, "founders": 2}
ONE_MARKER_A_SITE = {"markers": 123, "centimorgans": [60, 40, 20]}


def calls_of(panel):
    return np.vstack([block.calls for block in panel.source().blocks])


def test_a_seed_keeps_its_panel():
    """Seeded tests and the coverage study rest on these very populations."""
    panel = SimulatedPanel(31, 5000, families=3, inbred=False, missing=0.1, seed=4)
    assert hashlib.sha256(calls_of(panel).tobytes()).hexdigest()[:12] == "13e0eecd4d25"
    assert panel.trait(0.5, 0.3, seed=1).phenotype.iloc[0] == pytest.approx(-1.62323749)


def test_recombination_follows_the_map():
    genotypes = gp.simulate(20_000, **ONE_MARKER_A_SITE, **BIPARENTAL).genotypes
    details = genotypes.marker_details()
    assert list(details["contig"]) == ["1"] * 61 + ["2"] * 41 + ["3"] * 21
    assert list(details["position"][59:63]) == [59_000_001, 60_000_001, 1, 1_000_001]
    linkage = np.abs(np.corrcoef(genotypes.to_frame().T))
    one_centimorgan = 1 - np.tanh(0.02)  # 1 - 2r, by Kosambi.
    np.testing.assert_allclose(linkage[0, :61], one_centimorgan ** np.arange(61), atol=0.025)
    assert linkage[:61, 61:].max() < 0.03


@pytest.mark.parametrize(("inbred", "shares"), [(True, [0.5, 0, 0.5]), (False, [0.25, 0.5, 0.25])])
def test_segregation_and_missing_calls(inbred, shares):
    calls = calls_of(SimulatedPanel(3000, 500, 1, inbred, missing=0.2, founders=2))
    counts = np.bincount(calls.ravel() + 1) / calls.size
    np.testing.assert_allclose(counts, [0.2, *(0.8 * np.array(shares))], atol=0.005)


def test_the_tables_of_effects_give_the_true_values_in_every_cycle():
    options = {"qtl": 12, "epistatic_share": 0.4, "interacting": 0.3, "cycles": 2}
    simulation = gp.simulate(200, **ONE_MARKER_A_SITE, **BIPARENTAL, **options)
    qtl, pairs, truth = simulation.qtl, simulation.interactions, simulation.truth
    markers = simulation.genotypes.to_frame().astype(float) - 1
    markers.columns = pd.MultiIndex.from_frame(pd.DataFrame(simulation.genotypes.marker_details()))
    coded = markers[list(zip(qtl.contig, qtl.position, strict=True))].to_numpy()
    # A QTL is its site's marker, but either parent may carry its counted allele.
    fitted = np.linalg.lstsq(coded, truth.breeding_value)[0]
    np.testing.assert_allclose(abs(fitted), abs(qtl.effect))
    coded = coded * np.sign(fitted * qtl.effect.to_numpy())
    epistatic = (coded[:, pairs.qtl_a - 1] * coded[:, pairs.qtl_b - 1]) @ pairs.effect
    np.testing.assert_allclose(coded @ qtl.effect + epistatic, truth.genetic_value, atol=1e-12)
    np.testing.assert_allclose(abs(qtl.effect / qtl.effect[0]), (11 / 13) ** np.arange(12))
    assert truth.breeding_value[:200].var() == pytest.approx(0.5 * 0.6)
    assert epistatic[:200].var(ddof=1) == pytest.approx(0.5 * 0.4)


def test_heritability_holds_for_each_trait_and_cycle():
    simulation = gp.simulate(8000, 1, heritability=[0.8, 0.2, 0, 1], epistatic_share=0.3, cycles=1)
    genetic = simulation.truth.pivot(index="line", columns="trait", values="genetic_value")
    for _, lines in simulation.phenotypes.groupby("cycle"):
        shares = genetic.loc[lines.index].var() / lines[genetic.columns].var()
        np.testing.assert_allclose(shares, [0.8, 0.2, 0, 1], atol=0.025)


def test_progeny_descend_from_the_best_phenotypes():
    simulation = gp.simulate(3000, 300, cycles=1, selected=4, seed=1)
    truth, markers = simulation.truth.set_index("line"), simulation.genotypes.to_frame()
    parents, progeny = truth.index[truth.selected], truth.index[truth.cycle == 1]
    assert set(parents) == set(simulation.phenotypes.query("cycle == 0").trait_1.nlargest(4).index)
    assert (markers.loc[progeny].min() == markers.loc[parents].min()).all()
    assert (markers.loc[progeny].max() == markers.loc[parents].max()).all()
    frequencies = markers.loc[parents].mean() / 2
    np.testing.assert_allclose(markers.loc[progeny].mean() / 2, frequencies, atol=0.04)
    expected = 2 * frequencies * (1 - frequencies)
    assert (markers.loc[progeny] == 1).mean().mean() == pytest.approx(expected.mean(), rel=0.03)
    values = truth.breeding_value
    assert values[progeny].mean() == pytest.approx(values[parents].mean(), abs=0.05)


@settings(max_examples=10)
@given(
    lines=st.integers(20, 60),
    markers=st.integers(1, 5000),
    founders=st.sampled_from([2, 3, 64]),
    inbred=st.booleans(),
    doubled=st.booleans(),
    seed=st.integers(0, 2**70),
)
def test_more_cycles_and_traits_leave_the_earlier_ones_alone(doubled, **options):
    short = gp.simulate(**options)
    long = gp.simulate(**options, traits=2, cycles=2, doubled=doubled)
    first, calls = short.phenotypes.index, long.genotypes.to_frame()
    assert long.phenotypes.loc[first, short.phenotypes.columns].equals(short.phenotypes)
    assert calls.loc[first].equals(short.genotypes.to_frame())
    assert not (doubled and (calls.drop(first) == 1).any(axis=None))


def test_markers_are_written_in_blocks(tmp_path):
    gp.simulate(20, 10, missing=0.05)  # So that compiling is not counted.
    tracemalloc.start()
    simulation = gp.simulate(1000, 120_000, missing=0.05, out=tmp_path / "big")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert simulation.genotypes.n_markers == 120_000
    assert peak < 0.6 * 1000 * 120_000


def test_the_command_writes_what_the_library_returns_and_cv_reads(tmp_path):
    out = tmp_path / "new" / "sim"
    options = "--lines 60 --markers 300 --cycles 1 --heritability 0.9 --heritability 0.4 --seed 3"
    result = CliRunner().invoke(cli.app, ["simulate", "--out", str(out), *options.split()])
    assert "120 lines x 300 markers" in result.output
    expected = gp.simulate(60, 300, cycles=1, heritability=[0.9, 0.4], seed=3)
    assert (
        gp.open_genotypes(out / "genotypes.zarr").to_frame().equals(expected.genotypes.to_frame())
    )
    for name in ("truth", "qtl"):
        written = pd.read_csv(out / f"{name}.csv", dtype={"contig": str})
        pd.testing.assert_frame_equal(written, getattr(expected, name), check_dtype=False)
    results = gp.cross_validate(out / "genotypes.zarr", out / "phenotypes.csv", folds=2)
    assert list(results.trait.values) == ["trait_1", "trait_2"]
    with pytest.raises(gp.InputError, match="never overwritten"):
        gp.simulate(out=out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lines": 1}, "lines must be"),
        ({"lines": 4}, "families can be 4 at most"),
        ({"heritability": 50}, "heritability must be a number from 0 to 1"),
        ({"heritability": []}, "heritability has 0 values"),
        ({"qtl": [5, 6], "traits": 3}, "qtl has 2 values"),
        ({"missing": 5}, "missing must be"),
        ({"founders": 65}, "founders can be 64 at most"),
        ({"centimorgans": [50, 60], "chromosomes": 3}, "2 lengths for 3 chromosomes"),
        ({"centimorgans": 2_000_000_000}, "20,000 at most"),
        ({"lines": 6, "cycles": 1}, "selected is 8, but a cycle has 6 lines"),
        ({"epistatic_share": 0.5, "interacting": 0}, "no epistatic variance"),
        ({"markers": 5_000_000}, "Give out="),
        ({"lines": 10**9, "markers": 1}, "GB of memory"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gp.InputError, match=message):
        gp.simulate(**options)


def rrblup_accuracies(interacting, heritability, seed):
    """Sun's scheme: cycle 0 by ten folds and cycle 1 from it, against the three true values."""
    panel = SimulatedPanel(144, 1798, 1, seed=seed, founders=2, genetic_map=GeneticMap.of(10, 1788))
    share = 2 * interacting / (1 + 2 * interacting)
    trait = Trait.draw(panel, Architecture(100, heritability, share, interacting), 0)
    cycles = Programme(1, 8, 2, doubled=False).run(panel, [trait])
    calls = np.hstack([next(panel.genotype(cycle.lines)).calls for cycle in cycles]) - 1.0
    kernel, values = calls.T @ calls[:, :144], np.hstack([cycle.values[0] for cycle in cycles])
    spectrum = Spectrum.of(kernel[:144])

    def accuracies(tested):
        lines = np.setdiff1d(np.arange(144), tested)
        solver = SpectralSolver(spectrum, lines)
        [fit] = fit_reml(solver, np.ones((1, len(lines))), values[2:, lines])
        return np.corrcoef(kernel[np.ix_(tested, lines)] @ fit.weights, values[:, tested])[0, 1:]

    within = np.mean([accuracies(np.arange(fold, 144, 10)) for fold in range(10)], axis=0)
    return [*within, *accuracies(np.arange(144, 288))]


def test_suns_scenarios_match_the_reference_reconstruction(shared):
    reference = pd.read_csv(shared / "reference/simulation_rrblup.csv", index_col=[0, 1])
    with threadpool_limits(1):
        ours = [
            np.mean([rrblup_accuracies(*scenario, 30 * row + i) for i in range(30)], axis=0)
            for row, scenario in enumerate(reference.index)
        ]
    expected, errors = np.hsplit(reference.to_numpy(), 2)
    assert abs((ours - expected) / errors).max() < 4.5
