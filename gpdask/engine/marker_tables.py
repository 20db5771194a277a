"""Tables with a row for each marker, computed run by run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpdask.data.marker_runs import MOST_CALLS_IN_RUN, DosageRun
from gpdask.data.markers import MarkerSet
from gpdask.engine.graph import inline, task
from gpdask.engine.inputs import Inputs
from gpdask.engine.runners import Runner, Stage
from gpdask.engine.sides import Side

CALLS_AS_REALS = MOST_CALLS_IN_RUN // 4


def over_markers(
    function: Callable[..., Any], side: Side, markers: MarkerSet, runner: Runner, *arguments: object
) -> Any:
    """`function(centred dosages, means, *arguments)` for each run of markers, joined on axis 1."""
    means = markers.statistics.mean_dosage
    runs = (
        inline(DosageRun, side.reader(slice(None), part), means[part], markers.ploidy)
        for part in side.runs(CALLS_AS_REALS)
    )
    nodes = [task("regress", _on_run, function, run, *arguments) for run in runs]
    return np.concatenate(runner.compute(Stage("Regressing on markers"), nodes), axis=1)


def _on_run(function: Callable[..., Any], run: DosageRun, *arguments: object) -> Any:
    return function(run.centred(), run.means, *arguments)


def coordinates_of(inputs: Inputs, markers: MarkerSet) -> dict[str, Any]:
    genotypes, kept = inputs.genotypes, markers.positions
    details = {
        name: ("marker", values[kept]) for name, values in genotypes.marker_details().items()
    }
    return {
        "marker": genotypes.markers[kept],
        "trait": np.array(inputs.records.traits, object),
        **details,
    }
