import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpdask as gp
from gpdask.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The tests of the service and of the simulator run the like of these.
NOT_HERE = re.compile("slurm|--scheduler|--markers 5000000")


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(samples(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("gpdask ") and not NOT_HERE.search(line)]


def pages_with(find):
    return pytest.mark.parametrize("page", [*filter(find, PAGES)], ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def files(markers, phenotypes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    markers.to_csv("markers.csv")
    markers[:5].to_csv("candidates.csv")
    phenotypes.to_csv("traits.csv")
    random = np.random.default_rng(0)
    plots = pd.concat([phenotypes[["height"]].assign(site=site) for site in "ABC"])
    noise = random.random((3, len(plots)))
    plots["height"] += noise[0]
    plots.assign(block=np.arange(len(plots)) % 4, moisture=noise[1], weight=1 + noise[2]).to_csv(
        "plots.csv"
    )
    parents = [markers.index[:8], markers.index[8:16]]
    crosses = pd.MultiIndex.from_product(parents, names=["female", "male"])
    pd.DataFrame({"yield": random.normal(size=64)}, crosses).to_csv("crosses.csv")
    gp.grm(markers, "gaussian").to_pandas().to_csv("pedigree.csv")
    markers[:8].to_csv("dent.csv")
    markers[8:16].to_csv("flint.csv")


@pages_with(lambda page: samples(page, "python"))
def test_the_samples_run(page):
    names = {"gp": gp, "__name__": __name__}
    for sample in samples(page, "python"):
        exec(sample, names)
    assert "results" not in names or (names["results"]["status"] == "ok").all()


@pages_with(commands)
def test_the_commands_run(page):
    gp.cross_validate("markers.csv", "traits.csv", ["gblup", "gaussian"], out="study")
    for command in commands(page):
        words = shlex.split(command, comments=True)[1:]
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0, command
