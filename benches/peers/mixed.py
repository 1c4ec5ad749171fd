"""The comparisons with other mixed-model packages.

Each side fits the `transfer` example's training tasks and the shown rows of its held-out ones, on
standardised features without aliased columns. An answer is the log-likelihood, and then the
predictions of the hidden rows.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import glmm
import gpboost
import lme_python
import mixedlm_rs
import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from harness import (
    HERE,
    SCRATCH,
    Array,
    Line,
    Missing,
    Timed,
    build,
    compiled,
    fastest,
    output,
    packaged,
    race,
    stage,
    standardized,
    timed,
)

SHOTS = 8
LIKELIHOODS = {"gaussian": "gaussian", "binary": "bernoulli_logit", "count": "negative_binomial"}


@dataclass
class Problem:
    family: str
    x: Array
    y: Array
    task: NDArray[np.int64]
    level: NDArray[np.int64]
    known: NDArray[np.bool_]

    def columns(self) -> dict[str, NDArray[np.generic]]:
        features = {f"x{j}": column for j, column in enumerate(self.x.T)}
        return {"task": self.task, "level": self.level, "y": self.y, **features}

    def formula(self, model: str) -> str:
        """Of a random intercept, or of two crossed ones."""
        groups = ["(1 | task)", "(1 | level)"][: 1 + (model == "crossed")]
        return "y ~ " + " + ".join([f"x{j}" for j in range(self.x.shape[1])] + groups)


def load(file: Path, family: str) -> Problem:
    table = pd.read_csv(file)
    task = pd.factorize(table.pop("task"))[0]
    level = pd.factorize(table.pop("lecturer"))[0] if "lecturer" in table else 0 * task
    y = table.pop("y").to_numpy(float)
    known = task % 5 != 4
    for held_out in np.unique(task[~known]):
        rows = np.flatnonzero(task == held_out)
        shots = min(SHOTS, len(rows) - 1)
        known[rows[np.arange(shots) * len(rows) // max(shots, 1)]] = True
    x = standardized(pd.get_dummies(table, drop_first=True).to_numpy(float))
    x = (x - x[known].mean(axis=0)) / x[known].std(axis=0)
    stage(x=x, y=y, task=task, level=level, known=known.astype(np.int64))
    return Problem(family, x, y, task, level, known)


def with_gpboost(problem: Problem, model: str) -> Timed:
    # Of its two solvers, this is the faster for each model.
    method = "iterative" if model == "crossed" else "cholesky"
    known, x = problem.known, np.column_stack([np.ones(len(problem.y)), problem.x])
    groups = np.column_stack([problem.task, problem.level][: 1 + (model == "crossed")])
    slopes = problem.x if model == "slopes" else None
    fits: list[gpboost.GPModel] = []

    def fit() -> Array:
        settings: dict[str, object] = {"group_data": groups[known]}
        settings["likelihood"] = LIKELIHOODS[problem.family]
        if slopes is not None:
            settings["group_rand_coef_data"] = slopes[known]
            settings["ind_effect_group_rand_coef"] = [1] * slopes.shape[1]
        fits.append(gpboost.GPModel(matrix_inversion_method=method, **settings))
        fits[-1].fit(y=problem.y[known], X=x[known])
        return np.array([-fits[-1].get_current_neg_log_likelihood()])

    found = timed(fit)
    predictions = fits[-1].predict(
        X_pred=x[~known],
        group_data_pred=groups[~known],
        group_rand_coef_data_pred=None if slopes is None else slopes[~known],
        predict_response=True,
    )
    return Timed(found.seconds, np.append(found.answer, predictions["mu"]))


def with_mixedlm(problem: Problem, _: str) -> Timed:
    y, task = problem.y[problem.known], problem.task[problem.known]
    x = np.column_stack([np.ones(len(y)), problem.x[problem.known]])
    return timed(lambda: np.array([mixedlm_rs.MixedLM(y, x, task).fit(reml=False).llf]))


def with_glmm(problem: Problem, model: str) -> Timed:
    columns = {name: column[problem.known] for name, column in problem.columns().items()}
    formula = problem.formula(model)
    return timed(
        lambda: np.array([glmm.fit(columns, formula, reml=False, satterthwaite=False).loglik])
    )


def with_lme_rs(problem: Problem, model: str) -> Timed:
    """By its authors' wheel, since the crate builds Polars and downloads Intel's MKL."""
    rows = pl.DataFrame(problem.columns()).cast({"task": pl.String, "level": pl.String})
    known, hidden = rows.filter(problem.known), rows.filter(~problem.known)
    fits: list[lme_python.PyLmeFit] = []

    def fit() -> Array:
        fits[:] = [lme_python.lmer(problem.formula(model), known, reml=False)]
        return np.array([fits[0].log_likelihood])

    found = timed(fit)
    predictions = fits[0].predict_conditional(hidden, allow_new_levels=True)
    return Timed(found.seconds, np.append(found.answer, predictions))


def with_mixeff(problem: Problem, model: str) -> Timed:
    if not shutil.which("cmake"):
        raise Missing("needs Debian's cmake")
    return packaged("mixeff", problem.formula(model))


def with_r(problem: Problem, model: str) -> Timed:
    if not shutil.which("Rscript"):
        raise Missing("needs Debian's r-cran-lme4 and r-cran-glmmtmb")
    file = SCRATCH / "rows.csv"
    pd.DataFrame({"known": problem.known.astype(int), **problem.columns()}).to_csv(
        file, index=False
    )
    numbers = output("Rscript", HERE / "mixed.R", model, problem.family, file).split()
    return Timed(float(numbers[0]), np.array(numbers[1:], float))


PEERS: dict[str, Callable[[Problem, str], Timed]] = {
    "GPBoost": with_gpboost,
    "mixedlm-rs": with_mixedlm,
    "glmm": with_glmm,
    "lme-rs": with_lme_rs,
    "mixeff-rs": with_mixeff,
    "lme4": with_r,
    "glmmTMB": with_r,
}


def compare(file: Path, model: str, peers: list[str], family: str = "gaussian") -> Line:
    """Against the fastest of the peers. Against the default, they fit independent slopes."""
    problem, their_model = load(file, family), "slopes" if model == "default" else model
    program = build("bench", "--no-run", "--bench", "effects")

    def ours() -> Timed:
        return compiled(program, "peer", model, family)

    firsts = {peer: PEERS[peer](problem, their_model) for peer in peers}
    peer = min(firsts, key=lambda peer: firsts[peer].seconds)
    if firsts[peer].seconds < 2:
        a, b = race(ours, lambda: PEERS[peer](problem, their_model))
    else:
        a, b = fastest(ours() for _ in range(2)), firsts[peer]
    if family == "gaussian" and model in ("intercept", "slopes"):
        best = max(first.answer[0] for first in firsts.values())
        answers = f"log-likelihood {a.answer[0]:.3f} and {best:.3f}"
        others = (f"; {name} {firsts[name].seconds:.2g} s" for name in peers if name != peer)
        answers += "".join(others)
        return Line(peer, a.seconds, b.seconds, a.answer[0] >= best - 0.01, answers)
    hidden = problem.y[~problem.known]
    found, theirs = (np.sqrt(np.mean((side.answer[1:] - hidden) ** 2)) for side in (a, b))
    answers = f"held-out RMSE {found:.4f} and {theirs:.4f}"
    return Line(peer, a.seconds, b.seconds, found <= 1.005 * theirs, answers)


def works(data: Callable[[str], Path]) -> dict[str, tuple[float, Callable[[], Line]]]:
    """Each comparison, with the ratio that it must reach."""
    quick = ["GPBoost", "mixedlm-rs", "glmm", "lme-rs", "mixeff-rs"]
    rows = [
        ("intercept", "lenk", "gaussian", quick, 2.5),
        ("intercept", "school", "gaussian", quick, 2.5),
        ("slopes", "lenk", "gaussian", ["GPBoost"], 10),
        ("slopes", "school", "gaussian", ["GPBoost"], 10),
        ("default", "school", "gaussian", ["GPBoost"], 3),
        ("slopes", "verbagg", "binary", ["GPBoost"], 1),
        ("slopes", "bank", "binary", ["GPBoost"], 3),
        ("slopes", "detailing", "count", ["GPBoost"], 6),
        ("crossed", "insteval", "gaussian", ["GPBoost"], 3),
        ("slopes", "verbagg", "binary", ["glmmTMB"], 20),
        ("slopes", "bank", "binary", ["glmmTMB"], 20),
        ("slopes", "detailing", "count", ["glmmTMB"], 20),
        ("crossed", "insteval", "gaussian", ["lme4"], 5),
        ("crossed", "insteval", "gaussian", ["mixeff-rs"], 3),
    ]
    suffixes = {"lme4": "-r", "glmmTMB": "-r", "mixeff-rs": "-mixeff"}

    def work(model: str, name: str, family: str, peers: list[str]) -> Callable[[], Line]:
        return lambda: compare(data(f"{name}.csv"), model, peers, family)

    return {
        f"{model}-{name}" + suffixes.get(peers[0], ""): (
            target,
            work(model, name, family, peers),
        )
        for model, name, family, peers, target in rows
    }
