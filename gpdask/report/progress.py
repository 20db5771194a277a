"""How far a run has got, in plain text."""

from gpdask.display import figure, printable
from gpdask.engine.runs import Run
from gpdask.report.tables import table


def progress_text(run: Run) -> str:
    status, results = run.status(), run.partial_results()
    done = (results["status"] == "ok").sum(["replicate", "fold"]).values
    means = results["accuracy"].mean(["replicate", "fold"]).values
    each = results.sizes["replicate"] * results.sizes["fold"]
    rows = [
        (trait, model, f"{done[m, t]:,} of {each:,}", figure(means[m, t]))
        for t, trait in enumerate(results["trait"].values)
        for m, model in enumerate(results["model"].values)
    ]
    lines = table(("trait", "model", "folds", "mean accuracy"), rows, right={2, 3})
    if status.done < status.total:
        lines += ["", "Means over different folds do not compare."]
    return "\n".join(
        [printable(f"Run {run.number} in {run.folder}"), printable(status), "", *lines]
    )
