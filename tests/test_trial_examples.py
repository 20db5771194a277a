import runpy
from pathlib import Path

import pytest

EXAMPLES = runpy.run_path(str(Path(__file__).parents[1] / "examples/trials.py"))["EXAMPLES"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_part_of_each_data_set(name, shared, capsys):
    EXAMPLES[name](shared / "data", quick=True)
    output = capsys.readouterr().out
    assert "gblup" in output and "failed" not in output
