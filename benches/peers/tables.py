"""The comparisons on tables as users have them: curves, seasons, groupings, and reading CSV.

Each side fits the known rows and forecasts the hidden ones, and both steps are timed. A column whose
name begins with `g_` is a further grouping.
"""

import functools
import shutil
import statistics
import warnings
from collections.abc import Callable
from pathlib import Path

import gamfit
import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from statsforecast.models import AutoETS

from harness import HERE, SCRATCH, Array, Line, Missing, Timed, ours, output, race, timed

TABLES = ["chick", "theoph", "co2", "dialyzer", "diamonds"]
TABLES += ["wages", "pbc", "chem97", "egsingle", "flights"]
GROUPINGS = ["lea", "schoolid", "dest", "lecturer"]
# The months that are hidden at the end of each series.
PANELS = {"tourism_monthly": 24, "hospital": 12, "employ": 12}
MONTHS = 12


def load(file: Path) -> pd.DataFrame:
    table = pd.read_csv(file).rename(columns={name: f"g_{name}" for name in GROUPINGS})
    labels = [name for name in table if name == "task" or name.startswith("g_")]
    texts = list(table.select_dtypes(exclude="number"))
    return table.astype(dict.fromkeys(labels + texts, "category"))


def staged(table: pd.DataFrame, hidden: NDArray[np.bool_]) -> tuple[pd.DataFrame, pd.DataFrame]:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    table[~hidden].to_csv(SCRATCH / "known.csv", index=False)
    table[hidden].to_csv(SCRATCH / "hidden.csv", index=False)
    return table[~hidden], table[hidden]


def with_r(model: str) -> Timed:
    if not shutil.which("Rscript"):
        raise Missing("needs Debian's r-cran-mgcv and r-cran-lme4")
    numbers = output("Rscript", HERE / "tables.R", model, SCRATCH).split()
    return Timed(float(numbers[0]), np.array(numbers[1:], float))


def with_lightgbm(known: pd.DataFrame, hidden: pd.DataFrame) -> Timed:
    """Five-fold cross-validation chooses the number of trees."""
    settings = {"learning_rate": 0.05, "min_data_in_leaf": 5, "num_threads": 1, "verbose": -1}
    settings |= {"min_data_per_group": 5, "num_leaves": 15}

    def forecast() -> Array:
        rows = lightgbm.Dataset(known.drop(columns="y"), known["y"], free_raw_data=False)
        stop = lightgbm.early_stopping(50, verbose=False)
        errors = lightgbm.cv(settings, rows, 3000, stratified=False, metrics="l2", callbacks=[stop])
        trees = lightgbm.train(settings, rows, len(errors["valid l2-mean"]))
        return np.asarray(trees.predict(hidden.drop(columns="y")))

    return timed(forecast)


def with_gamfit(known: pd.DataFrame, hidden: pd.DataFrame) -> Timed:
    """An intercept for each group, and splines in the columns where mgcv has them."""

    def term(name: str) -> str:
        if name == "task" or name.startswith("g_"):
            return f"group({name})"
        values = known[name].nunique() if pd.api.types.is_numeric_dtype(known[name]) else 0
        return f"s({name}, k={min(10, values - 1)})" if values >= 5 else name

    formula = "y ~ " + " + ".join(term(name) for name in known if name != "y")
    with warnings.catch_warnings(action="ignore"):
        return timed(
            lambda: np.asarray(gamfit.fit(known, formula, family="gaussian").predict(hidden))
        )


SIDES: dict[str, Callable[[pd.DataFrame, pd.DataFrame], Timed]] = {
    "ours": lambda *_: ours("table/default", 0),
    "mgcv": lambda *_: with_r("mgcv"),
    "LightGBM": with_lightgbm,
    "gamfit": with_gamfit,
}


@functools.cache
def over_folds(file: Path, side: str) -> tuple[float, float]:
    """The seconds for all folds, and the RMSE of their pooled errors."""
    table = load(file)
    folds, seconds, errors = table.pop("fold").to_numpy(), 0.0, []
    for fold in np.unique(folds[folds > 0]):
        known, hidden = staged(table, folds == fold)
        found = SIDES[side](known, hidden)
        seconds += found.seconds
        errors.append(found.answer.ravel() - hidden["y"].to_numpy())
    return seconds, float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def curves(file: Path, peer: str) -> Line:
    (a, found), (b, theirs) = over_folds(file, "ours"), over_folds(file, peer)
    return Line(peer, a, b, found <= 1.15 * theirs, f"RMSE {found:.4g} and {theirs:.4g}")


def all_curves(files: list[Path]) -> Line:
    """Geometric means over the tables, each against its more accurate peer."""
    own = [over_folds(file, "ours") for file in files]
    peers = [[over_folds(file, peer) for peer in ("mgcv", "LightGBM")] for file in files]
    best = [min(both, key=lambda side: side[1]) for both in peers]
    (a, found), (b, theirs) = (
        [statistics.geometric_mean(column) for column in zip(*side, strict=True)]
        for side in (own, best)
    )
    return Line("the better one", a, b, found <= theirs, f"RMSE {found / theirs:.3f} of theirs")


def seasons(file: Path, ahead: int) -> Line:
    """AutoETS is told the period, and we find it."""
    table = pd.read_csv(file)
    hidden = table.groupby("task").cumcount(ascending=False).to_numpy() < ahead
    known, future = staged(table, hidden)
    pasts = [rows.to_numpy(float) for _, rows in known.groupby("task", sort=False)["y"]]
    scales = np.array([np.abs(y[MONTHS:] - y[:-MONTHS]).mean() for y in pasts])

    def forecast(series: list[Array]) -> Array:
        return np.array([AutoETS(MONTHS).forecast(y, ahead)["mean"] for y in series])

    forecast(pasts[:1])  # The first call loads and compiles.
    a, b = ours("table/time", 0), timed(lambda: forecast(pasts))
    errors = (np.abs(side.answer.ravel() - future["y"].to_numpy()) for side in (a, b))
    found, theirs = (np.mean(each.reshape(-1, ahead).mean(axis=1) / scales) for each in errors)
    answers = f"MASE {found:.3f} and {theirs:.3f}"
    return Line("AutoETS", a.seconds, b.seconds, found <= 1.15 * theirs, answers)


def three_groupings(file: Path) -> Line:
    """Intercepts for students, lecturers and their two kinds of lecture. It hides a tenth."""
    table = load(file)
    table["g_kind"] = 2 * table["g_lecturer"].astype(int) + table["service"]
    hidden = staged(table, np.arange(len(table)) % 10 == 9)[1]["y"].to_numpy()
    a, b = ours("table/reml", 0), with_r("lme4")
    found, theirs = (np.sqrt(np.mean((side.answer.ravel() - hidden) ** 2)) for side in (a, b))
    answers = f"held-out RMSE {found:.4f} and {theirs:.4f}"
    return Line("lme4", a.seconds, b.seconds, abs(found / theirs - 1) < 1e-3, answers)


def reading(job: str, form: str, with_labels: bool = False) -> Line:
    """100000 rows of 100 numbers, or of 10 beside two columns of labels."""
    rng, file = np.random.default_rng(0), SCRATCH / "known.csv"
    table = pd.DataFrame(rng.normal(size=(100_000, 10 if with_labels else 100))).add_prefix("x")
    if with_labels:
        table["task"] = [f"shop {j}" for j in rng.integers(5000, size=len(table))]
        table["region"] = rng.choice(["north", "south", "east", "west"], len(table))
    SCRATCH.mkdir(parents=True, exist_ok=True)
    table.to_csv(file, index=False, float_format=form)
    a, b = race(
        lambda: ours(f"read/{job}", 0), lambda: timed(lambda: pd.read_csv(file)["x9"].to_numpy())
    )
    difference = np.abs(a.answer.ravel() - b.answer).max()
    return Line("pandas", a.seconds, b.seconds, difference < 1e-12, f"within {difference:.0e}")


def works(data: Callable[[str], Path]) -> dict[str, tuple[float, Callable[[], Line]]]:
    """Each comparison, with the ratio that it must reach."""

    def table(name: str, peer: str) -> Callable[[], Line]:
        return lambda: curves(data(f"tables/{name}.csv"), peer)

    def panel(name: str) -> Callable[[], Line]:
        return lambda: seasons(data(f"panels/{name}.csv"), PANELS[name])

    pairs = [(name, peer) for name in TABLES for peer in ("mgcv", "LightGBM", "gamfit")]
    targets = {(name, "mgcv"): 10 for name in ("chem97", "wages", "egsingle")}
    return {
        **{"-".join(pair).lower(): (targets.get(pair, 1), table(*pair)) for pair in pairs},
        "tables": (1, lambda: all_curves([data(f"tables/{name}.csv") for name in TABLES])),
        **{name: (15, panel(name)) for name in PANELS},
        "three-groupings": (10, lambda: three_groupings(data("insteval.csv"))),
        "csv-short": (1.3, lambda: reading("rows", "%.4f")),
        "csv-long": (1.3, lambda: reading("rows", "%.17g")),
        "csv-table": (1.3, lambda: reading("table", "%.4f", with_labels=True)),
    }
