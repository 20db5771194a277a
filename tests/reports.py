"""Results to report on, and a way to read the page."""

import base64
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

import gpdask as gp

SCRIPT, FORMULA = "<script>document.title='ran'</script>", "=1+1"
MATH, LINK = r"$\oops{$ _x", "https://example.org/小麦"


def oddly_named_study(markers, phenotypes):
    """Its lines, traits and models have names that a page or a spreadsheet might run."""
    lines = dict(zip(markers.index, [SCRIPT, FORMULA, LINK], strict=False))
    return gp.cross_validate(
        markers.rename(index=lines),
        phenotypes.rename(index=lines).set_axis([SCRIPT, FORMULA], axis=1),
        {SCRIPT: "gblup", FORMULA: "gaussian", MATH: "egblup", LINK: "brr(iterations=60)"},
        traits=[SCRIPT, FORMULA],
        folds=3,
        replicates=2,
    )


def fold_scores(means, traits=("yield",), noise=0.002):
    """A table in which each model scores about its mean, in folds that differ far more."""
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [list(means), traits, [1, 2], range(10)], names=["model", "trait", "replicate", "fold"]
    )
    shape = len(means), len(index) // len(means)
    values = np.c_[list(means.values())] + random.normal(0, 0.05, shape[1])
    values += random.normal(0, noise, shape)
    return pd.DataFrame({"accuracy": values.ravel()}, index).reset_index()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    @classmethod
    def at(cls, path):
        return cls(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def text(self):
        return "".join(self.texts)

    def all(self, tag, attribute):
        return [attributes.get(attribute) for name, attributes in self.elements if name == tag]

    def figures(self):
        sources = (source.split("base64,")[1] for source in self.all("img", "src"))
        return [ElementTree.fromstring(base64.b64decode(source)) for source in sources]
