"""One pRKHS fit and its predictions on one core, against the same steps with gss::ssanova."""

import numpy as np

import gpdask as gp
from benchmarks.harness import header, measure, row, run_r
from gpdask.data.marker_runs import DosageRun
from gpdask.data.simulation import SimulatedPanel
from gpdask.models.contract import DOSAGES, Panel
from gpdask.models.training import Plots, Training
from gpdask.models.tuning import shuffled
from gpdask.numerics.spline_anova import default_knots

MARKERS, KEPT, VARIANCE, NEW_LINES = 1798, 1000, 0.7, 50
COSINES = {144: 0.25, 600: 0.15}  # At which some pairs pass.
MODELS = {"pRKHS-NE": "quick", "pRKHS-E": "quick", "pRKHS-NE, full search": "full"}

# The components come from the lines' cross-product, which is several times faster than prcomp.
GSS = """
suppressMessages(library(gss))
y <- readBin("y", "double", 1e6); n <- length(y)
all <- matrix(readBin("x", "double", 1e8), ncol = {markers})
x <- all[1:n, ]; new <- all[-(1:n), ]
smooth <- function(terms, data, skip = TRUE)
  ssanova(reformulate(terms, "y"), data = data, id.basis = 1:{knots}, skip.iter = skip)
cosine <- function(fit, term, data) cor(y, predict(fit, data, include = term))
prkhs <- function(threshold, skip) {{
  means <- colMeans(x); centred <- x - rep(means, each = n)
  slopes <- abs(crossprod(centred, y)) / colSums(centred^2)
  common <- which(pmin(means, 2 - means) / 2 >= 0.05 - 1e-9)
  kept <- head(common[order(-signif(slopes[common], 10))], {kept})
  e <- eigen(tcrossprod(centred[, kept]), symmetric = TRUE)
  k <- which(cumsum(e$values) >= {variance} * sum(e$values))[1]
  loadings <- crossprod(centred[, kept], e$vectors[, 1:k])
  data <- data.frame(centred[, kept] %*% loadings); terms <- names(data); data$y <- y
  scores <- data.frame(sweep(new[, kept], 2, means[kept]) %*% loadings)
  for (term in terms) {{
    ends <- range(data[[term]]) + c(-1, 1) * 0.0499999 * diff(range(data[[term]]))
    scores[[term]] <- pmin(pmax(scores[[term]], ends[1]), ends[2])
  }}
  fit <- smooth(terms, data, skip)
  if (threshold > 0) {{
    mains <- Filter(function(term) cosine(fit, term, data) > 0.05, terms)
    pairs <- Filter(function(pair) cosine(smooth(paste(pair, collapse = "*"), data),
      paste(pair, collapse = ":"), data) > threshold, combn(terms, 2, simplify = FALSE))
    fit <- smooth(c(mains, vapply(pairs, paste, "", collapse = "*")), data, skip)
  }}
  c(fit$score, length(fit$terms$labels) - 1, predict(fit, scores))
}}
invisible(prkhs(0, TRUE))
seconds <- replicate({repeats}, system.time(found <<- prkhs({cosine}, {skip}))[["elapsed"]])
cat(median(seconds), format(found, digits = 12))
"""


def ours(model, panel, training):
    fit = model.fit(panel, training)
    new = np.arange(len(training.lines), len(panel.line_ids))
    return fit.estimates[0].details, fit.predict(panel, new)[0]


def run(folder):
    titles = "Components", "Terms, ours and gss's", "gpdask", "gss", "Ratio"
    header("Lines", "Model", *titles, "Our GCV over gss's", "Predictions differ by")
    for lines, families in [(144, 1), (600, 5)]:
        simulated = SimulatedPanel(lines + NEW_LINES, MARKERS, families, seed=lines)
        y = simulated.trait(0.6, epistatic_share=0.5)["phenotype"].to_numpy()[:lines]
        x = gp.import_genotypes(simulated.source()).to_frame().to_numpy(float).T
        runs = [DosageRun(np.ascontiguousarray(x, np.int8), x.mean(axis=1), 2)]
        panel = Panel(simulated.line_ids, {DOSAGES: runs})
        training = Training(Plots(np.arange(lines)), y[None], (0,))
        order = shuffled(panel, training.lines, 0, "knots")  # Both sides get the same knots.
        x[:, np.r_[order, lines : lines + NEW_LINES]].tofile(folder / "x")
        y[order].tofile(folder / "y")

        for name, search in MODELS.items():
            cosine = COSINES[lines] if name == "pRKHS-E" else None
            model = gp.models.prkhs.Prkhs(KEPT, VARIANCE, cosine, search)
            we = measure(ours, model, panel, training, repeats=9, cores=1)
            script = GSS.format(
                markers=len(x),
                kept=KEPT,
                variance=VARIANCE,
                knots=default_knots(lines),
                cosine=cosine or 0,
                skip=str(search == "quick").upper(),
                repeats=9 if name == "pRKHS-NE" else 1,
            )
            seconds, gcv, terms, *theirs = map(float, run_r(script, folder).split())
            details, predictions = we.result
            row(
                str(lines),
                name,
                str(details["n_components"]),
                f"{details['n_main_effects'] + details['n_interactions']}, {terms:.0f}",
                f"{we.seconds * 1000:,.1f} ms",
                f"{seconds * 1000:,.0f} ms",
                f"{seconds / we.seconds:.1f}x",
                f"{details['gcv'] / gcv - 1:+.0e}",
                f"{np.abs(predictions - theirs).max():.0e}",
            )
