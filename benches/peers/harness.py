"""Building, running and timing the two sides of a comparison."""

import functools
import json
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
HERE = Path(__file__).resolve().parent
SCRATCH = HERE.parents[1] / "target" / "peers"
ROUNDS = 3


@dataclass
class Timed:
    seconds: float
    answer: Array


@dataclass
class Line:
    peer: str
    ours: float
    theirs: float
    agree: bool
    answers: str


class Missing(Exception):
    """A peer or a data set is not installed."""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=HERE).stdout


@functools.cache
def build(*cargo: str) -> str:
    """The path of the program that a cargo command builds."""
    messages = output("cargo", *cargo, "--message-format=json-render-diagnostics").splitlines()
    paths: list[str | None] = [json.loads(message).get("executable") for message in messages]
    return [path for path in paths if path][-1]


def stage(**arrays: NDArray[np.generic]) -> None:
    """Puts arrays where the compiled programs read them."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(SCRATCH / name, np.ascontiguousarray(array))


def standardized(x: Array) -> Array:
    """The standardised columns, less those that earlier ones explain."""
    centered = x - x.mean(axis=0)
    ranks = [0] + [np.linalg.matrix_rank(centered[:, : j + 1]) for j in range(x.shape[1])]
    kept = centered[:, np.diff(ranks) > 0]
    return np.asarray(kept / kept.std(axis=0))


def compiled(*command: str) -> Timed:
    return Timed(float(output(*command, SCRATCH)), np.load(SCRATCH / "answer.npy"))


def ours(job: str, rank: int) -> Timed:
    return compiled(build("bench", "--no-run", "--bench", "ours"), job, str(rank))


def packaged(name: str, argument: str) -> Timed:
    """Runs a peer that has a package of its own, in the folder of that name."""
    manifest, target = f"--manifest-path={name}/Cargo.toml", f"--target-dir={SCRATCH / name}"
    return compiled(build("build", "--release", manifest, target), argument)


def timed(work: Callable[[], Array]) -> Timed:
    """As the Rust side does: the least time of as many runs as fit in a second."""
    begin, least = time.perf_counter(), np.inf
    while True:
        start = time.perf_counter()
        answer = work()
        least = min(least, time.perf_counter() - start)
        if time.perf_counter() - begin > 1:
            return Timed(least, answer)


def fastest(runs: Iterable[Timed]) -> Timed:
    return min(runs, key=lambda run: run.seconds)


def race(first: Callable[[], Timed], second: Callable[[], Timed]) -> tuple[Timed, Timed]:
    """Each side's best time. They take turns, so that a busy machine slows both."""
    rounds = [(first(), second()) for _ in range(ROUNDS)]
    return fastest(a for a, _ in rounds), fastest(b for _, b in rounds)
