"""docs/reference.md names everything public, and nothing that is gone."""

import re
from pathlib import Path

import typer

import gpdask as gp
from gpdask.cli import app
from gpdask.models.catalogue import MODELS

PAGE = (Path(__file__).parents[1] / "docs/reference.md").read_text("utf-8")


def commands(group):
    for name, command in group.commands.items():
        is_group = hasattr(command, "commands")
        yield from (f"{name} {inner}" for inner in commands(command)) if is_group else [name]


def test_it_names_every_function():
    assert set(re.findall(r"`gp\.(\w+)`", PAGE)) == set(gp.__all__) - {"__version__"}


def test_it_names_every_command():
    named = set(re.findall(r"`gpdask ([a-z ]+)`", PAGE))
    assert named == set(commands(typer.main.get_command(app)))


def test_it_names_every_model_and_figure():
    assert set(re.findall(r"`(\w+)`", PAGE)) >= {*MODELS.names, *gp.plot.__all__}
