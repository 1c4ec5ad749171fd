"""Prints how the example `monitor` and three standard detectors do on series with labelled faults.

    python benches/peers/monitor.py [--data FOLDER] [--program PATH] [--each]

It needs the packages of requirements.txt. FOLDER holds monitor/, monitor_more/ and sensors/; see
docs/data.md. Each detector is fitted to a series' trusted rows, and each later row counts once:
there is no point adjustment.
"""

import argparse
import csv
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from harness import HERE, Array

TRUSTED = {"tep": 500, "skab": 400, "asd": 4000, "smd": 10000, "gecco": 16000}
UNLABELLED = {"office": 8143, "ett1": 2000, "ett2": 2000}
FAULTS = ["bias", "drift", "stuck", "dead", "noise"]
RATE = 0.01
FOLDS = 5
# What the monitor adds to each variance, so that constant and duplicated sensors divide by no zero.
FLOOR = 1e-4
# The share of the variance that PCA's components hold.
KEPT = 0.9
# A normal variable is within this many standard deviations 90% of the time.
Z90 = 1.645

# Scores new rows, after a fit to trusted ones. Both are in standard units.
Detector = Callable[[Array, Array], Array]


@dataclass
class Series:
    name: str
    rows: Array
    labels: Array
    trusted: int

    def spreads(self) -> Array:
        return np.asarray(np.nanstd(self.rows[: self.trusted], axis=0))

    def standard(self) -> Array:
        """For the other detectors, which are given the last reading in a gap."""
        centered = np.nan_to_num(held(self.rows) - np.nanmean(self.rows[: self.trusted], axis=0))
        return np.asarray(centered / np.where(self.spreads() > 0, self.spreads(), 1))


def held(rows: Array) -> Array:
    t, j = np.indices(rows.shape)
    return np.asarray(rows[np.maximum.accumulate(np.where(np.isnan(rows), 0, t), axis=0), j])


def squares_along_axes(trusted: Array, rows: Array) -> tuple[Array, Array, int]:
    """The rows' squared coordinates on the principal axes, those axes' variances, and PCA's rank."""
    variances, axes = np.linalg.eigh(np.cov(trusted, rowvar=False))
    variances, axes = variances[::-1], axes[:, ::-1]
    rank = int(np.searchsorted(np.cumsum(variances), KEPT * variances.sum())) + 1
    squares = ((rows - trusted.mean(axis=0)) @ axes) ** 2
    return squares, variances + FLOOR, min(rank, len(variances) - 1)


def mahalanobis(trusted: Array, rows: Array) -> Array:
    squares, variances, _ = squares_along_axes(trusted, rows)
    return np.asarray((squares / variances).sum(axis=1))


def t_squared(trusted: Array, rows: Array) -> Array:
    squares, variances, rank = squares_along_axes(trusted, rows)
    return np.asarray((squares / variances)[:, :rank].sum(axis=1))


def residual(trusted: Array, rows: Array) -> Array:
    squares, _, rank = squares_along_axes(trusted, rows)
    return np.asarray(squares[:, rank:].sum(axis=1))


def forest(trusted: Array, rows: Array) -> Array:
    return np.asarray(-IsolationForest(random_state=0).fit(trusted).score_samples(rows))


DETECTORS: dict[str, Detector] = {
    "Mahalanobis distance": mahalanobis,
    "PCA, T-squared": t_squared,
    "PCA, Q": residual,
    "isolation forest": forest,
}


def peer_scores(detector: Detector, series: Series) -> Array:
    """The later rows' scores over a threshold, which is found on held-out stretches as ours is."""
    trusted, later = np.split(series.standard(), [series.trusted])
    folds = np.array_split(np.arange(series.trusted), FOLDS)
    held_out = [detector(np.delete(trusted, fold, axis=0), trusted[fold]) for fold in folds]
    return detector(trusted, later) / float(np.quantile(np.concatenate(held_out), 1 - RATE))


def run(program: Path, rows: Array, trusted: int, flag: str, columns: list[str]) -> Array:
    """Some columns of the table that the example writes under a flag."""
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder) / "rows.npy", Path(folder) / "out.csv"
        np.save(data, rows)
        command = [str(program), str(data), "--trusted", str(trusted), flag, str(out)]
        subprocess.run(command, check=True, capture_output=True)
        with out.open() as lines:
            table = [[float(line[name] or 0) for name in columns] for line in csv.DictReader(lines)]
    return np.array(table).reshape(-1, len(columns))


def detection(scores: Array, series: Series) -> list[float]:
    faulty, alarms = series.labels[series.trusted :] != 0, scores > 1
    return [roc_auc_score(faulty, scores), alarms[faulty].mean(), alarms[~faulty].mean()]


def events(program: Path, series: Series) -> list[float]:
    """The labelled faults, those that an event overlaps, the events that overlap none, and the rows."""
    spans = run(program, series.rows, series.trusted, "--events", ["start", "end"]).astype(int)
    faulty = (series.labels != 0) & (np.arange(len(series.rows)) >= series.trusted)
    numbers = np.cumsum(np.diff(faulty.astype(int), prepend=0) > 0) * faulty
    touched = [set(numbers[start - 1 : end]) - {0} for start, end in spans]
    false = sum(not faults for faults in touched)
    return [numbers.max(), len(set().union(*touched)), false, len(faulty) - series.trusted]


def filling(program: Path, series: Series) -> list[float]:
    """The errors in gaps of ours, the last value and the mean, and our intervals' coverage."""
    t, j = np.indices(series.rows.shape)
    hidden = ((7 * t + 3 * j) % 10 == 0) & (t >= series.trusted) & (series.labels[t] == 0)
    shown = np.where(hidden, np.nan, series.rows)
    table = run(program, shown, series.trusted, "--fill", ["row", "column", "value", "sd"])
    row, column = table[:, :2].astype(int).T - 1
    known = (series.spreads()[column] > 0) & ~np.isnan(series.rows[row, column])
    table, row, column = table[known], row[known], column[known]
    mean = np.nanmean(series.rows[: series.trusted], axis=0)
    estimates = np.array([table[:, 2], held(shown)[row, column], mean[column]])
    errors = np.abs(estimates - series.rows[row, column])
    covered = errors[0] <= Z90 * table[:, 3]
    return [*(errors / series.spreads()[column]).mean(axis=1), covered.mean()]


def long_gaps(program: Path, rows: Array, trusted: int) -> float:
    """The coverage of the intervals when every 40 rows the next sensor is hidden for 12."""
    t, j = np.indices(rows.shape)
    hidden = (t >= trusted) & (t % 40 < 12) & (t // 40 % rows.shape[1] == j)
    shown = np.where(hidden, np.nan, rows)
    value, sd = run(program, shown, trusted, "--fill", ["value", "sd"]).T
    return float(np.mean(np.abs(value - rows[hidden]) <= Z90 * sd))


def injection(program: Path, rows: Array, trusted: int) -> list[float]:
    """The alarms in 4500 rows as they are, and then for each kind of fault the share that is caught.

    A fault lasts 200 rows. It is caught in a row of its second half that is an alarm and blames it.
    """
    rows, rng = rows[: trusted + 4500], np.random.default_rng(0)
    lively = np.flatnonzero((np.diff(rows[:trusted], axis=0) != 0).mean(axis=0) > 0.6)
    shares = [run(program, rows, trusted, "--scores", ["alarm"]).mean()]
    for kind in FAULTS:
        caught = []
        for turn in range(2):
            places = [(300 + 1400 * k + 150 * turn, k + 3 * turn) for k in range(3)]
            faults, spoilt = [(at, lively[k % len(lively)]) for at, k in places], rows.copy()
            for at, sensor in faults:
                stretch, sd = spoilt[trusted + at :, sensor][:200], rows[:trusted, sensor].std()
                noise, ramp = rng.normal(size=200), np.linspace(0, 8, 200)
                stretch += [3 * sd, ramp * sd, 0, np.nan, noise * sd][FAULTS.index(kind)]
                if kind == "stuck":
                    stretch[:] = stretch[0]
            alarm, suspect = run(program, spoilt, trusted, "--scores", ["alarm", "suspect"]).T
            caught += [(alarm * suspect == j + 1)[at + 100 : at + 200].mean() for at, j in faults]
        shares.append(np.mean(caught))
    return shares


def load(folder: Path, name: str) -> list[Series]:
    tables = {path.stem: np.load(path) for path in sorted(folder.glob(f"monitor*/{name}*.npy"))}
    if not tables:
        raise SystemExit(f"there is no {name}*.npy in {folder}")
    return [
        Series(stem, table[:, :-1].astype(float), table[:, -1].astype(float), TRUSTED[name])
        for stem, table in tables.items()
    ]


def print_table(header: str, lines: list[tuple[str, Array]]) -> None:
    print(f"| {header} |\n" + "|---" * (header.count("|") + 1) + "|")
    for label, numbers in lines:
        print("|", " | ".join([label, *(f"{number:.3f}" for number in numbers)]), "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", default=os.environ.get("SUBSPACES_DATA"), metavar="FOLDER")
    parser.add_argument("--program", type=Path, help="the example [default: build it]")
    parser.add_argument("--each", action="store_true", help="a line for each series, not each set")
    arguments = parser.parse_args()
    if not arguments.data:
        parser.error("name the data folder with --data or SUBSPACES_DATA")
    program = arguments.program or HERE.parents[1] / "target/release/examples/monitor"
    if not arguments.program:
        subprocess.run(["cargo", "build", "--release", "--example=monitor"], check=True, cwd=HERE)

    groups = {name: load(Path(arguments.data), name) for name in TRUSTED}
    if arguments.each:
        groups = {series.name: [series] for group in groups.values() for series in group}
    detections: list[tuple[str, Array]] = []
    fillings: list[tuple[str, Array]] = []
    happenings: list[tuple[str, Array]] = []
    for name, group in groups.items():
        found = {
            "`Monitor`": [run(program, s.rows, s.trusted, "--scores", ["score"]) for s in group]
        }
        for method, detector in DETECTORS.items():
            found[method] = [peer_scores(detector, series) for series in group]
        for method, scores in found.items():
            results = [detection(ours.ravel(), s) for ours, s in zip(scores, group, strict=True)]
            detections.append((f"{name} | {method}", np.mean(results, axis=0)))
        faults, caught, false, count = np.sum([events(program, s) for s in group], axis=0)
        happenings.append((f"{name} | {caught} of {faults}", np.array([1000 * false / count])))
        errors = np.mean([filling(program, series) for series in group], axis=0)
        fillings.append((name, np.insert(errors, 3, errors[0] / errors[1])))
    print_table("set | detector | AUC | recall | false alarms", detections)
    print_table("set | faults caught | false events in 1000 rows", happenings)
    print_table("set | `Monitor` | last value | mean | over the last value's | covered", fillings)

    injected: list[tuple[str, Array]] = []
    for name, trusted in UNLABELLED.items():
        path = Path(arguments.data) / "sensors" / f"{name}.csv"
        rows = np.genfromtxt(path, delimiter=",", skip_header=1)[:, 1:]
        shares = [*injection(program, rows, trusted), long_gaps(program, rows, trusted)]
        injected.append((name, np.array(shares)))
    injected.append(("mean", np.mean([line for _, line in injected], axis=0)))
    print_table(f"series | false alarms | {' | '.join(FAULTS)} | gaps covered", injected)


if __name__ == "__main__":
    main()
