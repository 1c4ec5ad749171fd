"""The comparisons on matrices with gaps: ratings, clicks and tables."""

import contextlib
import io
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from implicit.cpu.als import AlternatingLeastSquares
from myfm import MyFMRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.preprocessing import OneHotEncoder

from harness import Array, Line, Timed, build, compiled, race, stage, timed

SWEEPS = 15


def ours(job: str) -> Timed:
    return compiled(build("bench", "--no-run", "--bench", "completion"), job)


def split(file: Path) -> tuple[Array, Array]:
    """The cells to fit and those to score, as lines of a row, a column and a value."""
    cells = pd.read_csv(file).to_numpy(dtype=float)
    return cells[cells[:, 3] == 0, :3], cells[cells[:, 3] == 1, :3]


def rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def ratings(file: Path) -> Line:
    shown, held = split(file)
    stage(shown=shown, held=held)
    encoder = OneHotEncoder(handle_unknown="ignore").fit(shown[:, :2])
    x, groups = encoder.transform(shown[:, :2]), [len(ids) for ids in encoder.categories_]
    peer = MyFMRegressor(rank=10, random_seed=0)

    def sample() -> Array:
        with contextlib.redirect_stderr(io.StringIO()):
            peer.fit(x, shown[:, 2], n_iter=200, n_kept_samples=195, group_shapes=groups)
        return np.zeros(0)

    is_quick = len(shown) < 100_000
    sides = partial(ours, "ratings"), partial(timed, sample)
    a, b = race(*sides) if is_quick else (sides[0](), sides[1]())
    forecasts = peer.predict(encoder.transform(held[:, :2])).clip(*np.sort(shown[:, 2])[[0, -1]])
    found, theirs = rms(a.answer[0] - held[:, 2]), rms(forecasts - held[:, 2])
    answers = f"RMSE {found:.4f} and {theirs:.4f}"
    return Line("myFM, 200 sweeps at rank 10", a.seconds, b.seconds, found <= theirs, answers)


def generated_clicks() -> tuple[Array, Array]:
    """20000 people with two of 50 tastes each, and 4000 items of very unequal popularity."""
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(20000), rng.geometric(1 / 30, 20000))
    tastes = rng.integers(50, size=(20000, 2))[people, rng.integers(2, size=len(people))]
    items = 50 * (80 * rng.random(len(people)) ** 3).astype(int) + tastes
    cells = np.unique(np.column_stack([people, items, np.ones(len(people))]), axis=0)
    is_held = rng.random(len(cells)) < 0.1
    return cells[~is_held], cells[is_held]


def clicks(cells: tuple[Array, Array], rank: int, weight: float, penalty: float) -> Line:
    shown, held = (np.column_stack([part[:, :2], np.ones(len(part))]) for part in cells)
    stage(shown=shown, held=held, settings=np.array([rank, weight, penalty, SWEEPS], float))
    shape = np.vstack([shown, held])[:, :2].max(axis=0).astype(int) + 1
    seen, wanted = (
        scipy.sparse.csr_matrix((part[:, 2], part[:, :2].T.astype(int)), shape, np.float32)
        for part in (shown, held)
    )

    peer = AlternatingLeastSquares()

    def alternate() -> Array:
        nonlocal peer
        peer = AlternatingLeastSquares(rank, penalty, weight, iterations=SWEEPS, random_state=0)
        peer.fit(seen, show_progress=False)
        return np.zeros(0)

    a, b = race(lambda: ours("clicks"), lambda: timed(alternate))
    rows, gains = np.flatnonzero(np.diff(wanted.indptr)), 1 / np.log2(np.arange(10) + 2)
    top = peer.recommend(rows, seen[rows], N=10)[0]
    # A row with no click gets the most clicked columns, on both sides.
    top[np.diff(seen.indptr)[rows] == 0] = np.argsort(-seen.getnnz(axis=0), kind="stable")[:10]
    ideal = np.cumsum(gains)[np.minimum(np.diff(wanted.indptr)[rows], 10) - 1]
    found, theirs = a.answer[0, 0], np.mean(wanted[rows[:, None], top].toarray() @ gains / ideal)
    answers = f"nDCG at 10 of {found:.4f} and {theirs:.4f}"
    return Line("`implicit`", a.seconds, b.seconds, bool(found > 0.99 * theirs), answers)


def table(file: Path, step: int = 1) -> Line:
    """A fifth of the cells are hidden. Both sides get standardised columns, which suits the peer."""
    truth = pd.read_csv(file).select_dtypes("number").drop(columns="star", errors="ignore")[::step]
    truth = ((truth - truth.mean()) / truth.std()).to_numpy()
    hidden = (np.random.default_rng(0).random(truth.shape) < 0.2) & ~np.isnan(truth)
    x = np.where(hidden, np.nan, truth)
    stage(x=x)
    with warnings.catch_warnings(action="ignore"):
        a, b = race(
            lambda: ours("table"), lambda: timed(lambda: IterativeImputer().fit_transform(x))
        )
    found, theirs = (rms((side.answer - truth)[hidden]) for side in (a, b))
    answers = f"RMSE {found:.4f} and {theirs:.4f}"
    return Line("`IterativeImputer`", a.seconds, b.seconds, found <= theirs, answers)


def works(data: Callable[[str], Path]) -> dict[str, tuple[float, Callable[[], Line]]]:
    def gaps(name: str, step: int = 1) -> Line:
        return table(data(name), step)

    return {
        "ratings-filmtrust": (20, lambda: ratings(data("matrices/filmtrust.csv"))),
        "ratings-jester": (20, lambda: ratings(data("matrices/jester.csv.gz"))),
        "clicks-filmtrust": (1.5, lambda: clicks(split(data("matrices/filmtrust.csv")), 16, 4, 30)),
        "clicks-generated": (1.5, lambda: clicks(generated_clicks(), 64, 10, 30)),
        "gaps-bfi": (10, partial(gaps, "matrices/bfi.csv")),
        "gaps-stars": (10, partial(gaps, "matrices/stars.csv")),
        "gaps-stlouis": (10, partial(gaps, "matrices/stlouis.csv")),
        "gaps-airquality": (10, partial(gaps, "airquality.csv", 3)),
    }
