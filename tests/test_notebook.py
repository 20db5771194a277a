import pytest

import gpdask as gp
from tests.reports import MATH, SCRIPT, Page, fold_scores


def shown(subject):
    page = Page(subject._repr_html_())
    assert not page.all("script", "src")
    return page


@pytest.fixture
def markers(markers):
    return markers.rename(index={markers.index[0]: SCRIPT}, columns={markers.columns[0]: MATH})


def test_a_store_shows_its_size_and_first_names(markers):
    page = shown(gp.import_genotypes(markers).select(lines=slice(20)))
    assert "20 lines x 300 markers" in page.text
    assert "document.title" in page.text
    assert markers.columns[1] in page.text


def test_a_comparison_shows_verdicts_and_letters():
    comparison = gp.compare(fold_scores({SCRIPT: 0.5, MATH: 0.4}), margin=0.02)
    page = shown(comparison)
    assert comparison.verdicts["yield"] in page.texts
    assert f"{MATH}{comparison.models['mean'][1]:.3f}bb22" in page.text


def test_a_fitted_model_shows_its_estimates(markers, phenotypes):
    fitted = gp.fit(markers, phenotypes.rename(columns={"height": SCRIPT}), traits=SCRIPT)
    page = shown(fitted)
    assert {SCRIPT, f"{fitted.estimates['heritability'].iloc[0]:.3f}"} <= set(page.texts)
    assert fitted.audit.splitlines()[0] in page.texts
