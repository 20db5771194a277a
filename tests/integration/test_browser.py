"""The report in headless Chromium."""

import json
import os
import shutil
from pathlib import Path

import pytest

import gpdask as gp
from tests.integration.services import run
from tests.reports import SCRIPT, Page, fold_scores, oddly_named_study

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files"
)
# The report allows no script, so a page around it does the measuring.
PROBE = """<!doctype html><pre></pre><script>
function measure(frame) {
  const page = frame.contentDocument;
  for (const folded of page.querySelectorAll("details")) folded.open = true;
  const images = [...page.images];
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    scripts: page.scripts.length,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: images.length,
    scale: Math.min(...images.map(image => image.naturalWidth && image.width / image.naturalWidth)),
    lost: [...page.links].filter(link => !page.querySelector(link.hash)).length,
  });
}
</script><iframe src="report.html" width="WIDTH" height="800" onload="measure(this)"></iframe>"""


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium")
    assert program, "These tests need chromium on the PATH."
    return [program, *QUIET.split(), *["--no-sandbox"] * (os.geteuid() == 0)]


def measured(chromium, report, width):
    probe = Path(report).with_name("probe.html")
    probe.write_text(PROBE.replace("WIDTH", str(width)))
    profile = f"--user-data-dir={probe.with_name('profile')}"
    dom = run(*chromium, profile, "--dump-dom", probe.as_uri()).stdout
    return json.loads(Page(dom).texts[[text[:2] for text in Page(dom).texts].index('{"')])


def test_names_stay_text_and_the_page_fits_a_phone(chromium, simulated, tmp_path):
    page = measured(chromium, gp.write_report(oddly_named_study(*simulated), tmp_path), 390)
    assert page["title"] == "Genomic prediction: 4 models and 2 traits"
    assert f"{SCRIPT}." in page["text"]
    assert (page["scripts"], page["requests"], page["overflow"], page["lost"]) == (0, 0, 0, 0)
    assert page["images"] == 9
    assert page["scale"] > 0


def test_15_models_and_30_traits_are_shown_at_full_size(chromium, tmp_path):
    models = {f"a rather long model name {number}": 0.4 + number / 100 for number in range(15)}
    scores = fold_scores(models, [f"grain yield in {2000 + year}" for year in range(30)], 0.02)
    page = measured(chromium, gp.write_report(scores, tmp_path, margin=0.03), 1280)
    assert (page["images"], page["overflow"]) == (32, 0)
    assert page["scale"] == pytest.approx(1, abs=0.01)
