import numpy as np
import pandas as pd

from examples import sun_simulation


def test_the_quick_run_scores_every_method_and_keeps_its_scores(tmp_path, capsys, monkeypatch):
    found = sun_simulation.main(["--quick", "--out", str(tmp_path)])
    means = found.groupby(["P", "method"])[sun_simulation.SCORES].mean()
    assert set(sun_simulation.SUNS_METHODS) <= set(means.loc[0].index)
    # The reference reconstruction has 0.84, 0.74, 0.76 and 0.68, with a third more training lines.
    np.testing.assert_allclose(means.loc[0, "RR-BLUP"], [0.84, 0.74, 0.76, 0.68], atol=0.15)
    assert (means.loc[0] > 0.4).all(axis=None)
    assert (means.loc[0.5, "C0 phenotype"] < means.loc[0, "C0 phenotype"] - 0.2).all()
    assert "### C1 TBV" in capsys.readouterr().out

    monkeypatch.delattr(sun_simulation, "run_population")
    pd.testing.assert_frame_equal(sun_simulation.main(["--quick", "--out", str(tmp_path)]), found)


def test_a_cluster_gives_the_same_scores(tmp_path, client):
    quick = ["--quick", "--method", "REML", "--out"]
    here = sun_simulation.main([*quick, str(tmp_path / "here")])
    address = client.scheduler.address
    there = sun_simulation.main([*quick, str(tmp_path / "there"), "--scheduler", address])
    pd.testing.assert_frame_equal(there, here)
