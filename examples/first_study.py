"""A first study: compare three models, write a report, and rank lines that have no phenotypes.

    python examples/first_study.py OUT [--quick]

The lines are simulated, so the ranking can be checked against their true values. With data of your
own, give paths in place of `simulation.genotypes` and `trial`.
"""

import argparse
from pathlib import Path

import gpdask as gp


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--quick", action="store_true", help="with few markers and folds")
    options = parser.parse_args(arguments)
    splits = {"folds": 3, "replicates": 1} if options.quick else {}

    markers = 500 if options.quick else 5000
    simulation = gp.simulate(400, markers, families=2, heritability=0.8, epistatic_share=0.5)
    trial, untested = simulation.phenotypes[:300], simulation.phenotypes[300:]

    models = ["gblup", "egblup", "gaussian"]
    results = gp.cross_validate(simulation.genotypes, trial, models, out=options.out, **splits)
    comparison = gp.compare(results, margin=0.02)
    print(gp.summarize(comparison))
    print("\nThe report is", gp.write_report(results, margin=0.02))

    fitted = gp.fit(simulation.genotypes, trial, comparison.models["model"].iloc[0])
    ranking = fitted.predict(simulation.genotypes.select(lines=untested.index))
    print(f"\nThe best untested lines, by {fitted.label}:\n{ranking.head().to_string(index=False)}")

    checked = ranking.merge(simulation.truth, on=["line", "trait"])
    accuracy = checked["prediction"].corr(checked["genetic_value"])
    print(f"\nThe predictions correlate with the true values at {accuracy:.2f}.")
    return accuracy


if __name__ == "__main__":
    main()
