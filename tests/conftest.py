from pathlib import Path

import hypothesis
import pandas as pd
import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_limits

import gpdask as gp
from gpdask.data.simulation import SimulatedPanel

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


# On small matrices, the threads of NumPy's and SciPy's BLAS only get in each other's way.
threadpool_limits(1)


@pytest.fixture(scope="session")
def shared():
    """Public data and peers' outputs, which are kept beside the project rather than in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the shared data folder is absent")
    return folder


@pytest.fixture(scope="session")
def simulated():
    panel = SimulatedPanel(lines=90, markers=300, families=3, inbred=False, missing=0.03, seed=4)
    traits = {
        "height": panel.trait(0.7, seed=1)["phenotype"],
        "yield": panel.trait(0.7, epistatic_share=0.5, seed=2)["phenotype"],
    }
    phenotypes = pd.DataFrame(traits)
    phenotypes.iloc[::7, 1] = None
    return gp.import_genotypes(panel.source()).to_frame(), phenotypes


@pytest.fixture
def markers(simulated):
    return simulated[0].copy()


@pytest.fixture
def phenotypes(simulated):
    return simulated[1].copy()


@pytest.fixture(scope="session")
def client():
    from distributed import Client, LocalCluster

    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
