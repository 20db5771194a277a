"""A comparison's tables as people read them, in a terminal, a page or a notebook."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpdask.analysis.decisions import TESTS
from gpdask.display import html_details, html_paragraphs, html_table, notebook_card

if TYPE_CHECKING:
    from gpdask.analysis.compare import Comparison, Settings

MOST_TRAITS_UNFOLDED = 4

_LETTERS_KEY = (
    "Models that share a letter under 'alike' are not shown to differ, which does not make them "
    "equivalent."
)
_RANKS_KEY = (
    "Those that share one under 'equivalent' are. A model is non-inferior, or superior, to every "
    "model of a later rank. A * marks a rank whose own models are not all equivalent."
)


def standings(comparison: "Comparison", trait: str) -> pd.DataFrame:
    """The models, best first, with their letters and ranks."""
    models = comparison.models[comparison.models["trait"] == trait]
    ranks = zip(models["noninferiority_rank"], models["noninferiority_rank_is_clique"], strict=True)
    shown = {
        "model": models["model"],
        comparison.settings.scale.words: models["mean"],
        "alike": models["difference_letters"],
        "equivalent": models["equivalence_letters"],
        "non-inferiority rank": [
            None if rank is pd.NA else f"{rank}{'' if whole else '*'}" for rank, whole in ranks
        ],
        "superiority rank": models["superiority_rank"],
    }
    return pd.DataFrame(shown)


def standings_key(settings: "Settings") -> list[str]:
    return [] if settings.reference else [_LETTERS_KEY, _RANKS_KEY][: 1 + bool(settings.margin)]


def best_first(comparison: "Comparison", trait: str) -> list[str]:
    return list(comparison.models["model"][comparison.models["trait"] == trait])


def each_pair_once(comparison: "Comparison", trait: str) -> pd.DataFrame:
    """With the better model first, or else each model against the reference."""
    pairs = comparison.pairs[comparison.pairs["trait"] == trait]
    if comparison.settings.reference is not None:
        return pairs
    order = pd.Index(best_first(comparison, trait))
    a, b = (order.get_indexer(pd.Index(pairs[side])) for side in ("model_a", "model_b"))
    by_place = np.lexsort((b, a))
    return pairs.iloc[by_place[(a < b)[by_place]]]


def findings(pairs: pd.DataFrame, settings: "Settings") -> list[str]:
    """All that each pair's tests show of model a."""
    texts = []
    for pair in pairs.to_dict("records"):
        shown = [test for test in TESTS if pair[test] is True]
        if pair["different"]:
            shown[0] = "better" if settings.scale.sign * pair["difference"] > 0 else "worse"
        texts.append(", ".join(shown).replace("noninferior", "non-inferior") or "undecided")
    return texts


def outcomes(pairs: pd.DataFrame, settings: "Settings") -> "pd.Series[str]":
    """One word for model a of each pair. A difference within the margin counts as equivalent."""
    ahead = settings.scale.sign * pairs["difference"] > 0
    cases = pairs["equivalent"].fillna(False), pairs["different"] & ahead, pairs["different"]
    words = np.select(
        [case.to_numpy(bool) for case in cases], ["equivalent", "better", "worse"], "undecided"
    )
    return pd.Series(words, pairs.index, str)


def notebook_html(comparison: "Comparison") -> str:
    settings, is_short = comparison.settings, len(comparison.verdicts) <= MOST_TRAITS_UNFOLDED
    traits = (
        html_details(
            trait,
            html_paragraphs([verdict]),
            html_table(standings(comparison, trait)),
            is_open=is_short,
        )
        for trait, verdict in comparison.verdicts.items()
    )
    margin = "" if settings.margin is None else f", with a margin of {settings.margin:g}"
    notes = html_paragraphs([" ".join([*standings_key(settings), *comparison.notes])])
    return notebook_card(f"Models compared by {settings.scale.words}{margin}", *traits, notes)
