"""The comparisons on streams and subspaces."""

import functools
import gzip
from pathlib import Path

import numpy as np
import scipy.linalg
from sklearn.decomposition import PCA, IncrementalPCA

from harness import Array, Line, Missing, Timed, ours, packaged, race, stage, timed

FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
RANK = 20
SINGLE_ROWS = 6000
VARIANCE_ERROR = 1e-6


@functools.cache
def fashion() -> Array:
    if not FASHION.exists():
        raise Missing("needs Debian's dataset-fashion-mnist")
    pixels = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16)
    return pixels.reshape(-1, 784) / 255.0


@functools.cache
def covariance() -> Array:
    return np.asarray(np.cov(fashion(), rowvar=False), dtype=np.float64)


def excess(components: Array) -> float:
    """The share by which the loss of these components on Fashion-MNIST exceeds the optimum."""
    basis = np.linalg.qr(components.T)[0]
    loss = np.trace(covariance()) - np.trace(basis.T @ covariance() @ basis)
    return float(loss / np.linalg.eigvalsh(covariance())[:-RANK].sum() - 1)


def incremental_svd() -> Line:
    x = fashion()
    stage(x=x)

    def peer(rows: Array, size: int) -> Timed:
        return timed(lambda: IncrementalPCA(RANK, batch_size=size).fit(rows).components_)

    size = min((20, 32, 48, 64, 96, 128, 256, 3920), key=lambda n: peer(x[:7840], n).seconds)
    a, b = race(lambda: ours("incremental-svd", RANK), lambda: peer(x, size))
    answers = f"{excess(a.answer):.4%} and {excess(b.answer):.4%} over the optimum"
    name = f"IncrementalPCA, batches of {size}"
    return Line(name, a.seconds, b.seconds, excess(a.answer) <= 1e-4, answers)


def single_rows(job: str) -> Line:
    x = fashion()[:SINGLE_ROWS]
    stage(x=x)

    def peer(score: bool) -> Array:
        model, loss = IncrementalPCA(RANK).partial_fit(x[:RANK]), 0.0
        for row in x[RANK:]:
            if score:
                centered = row - model.mean_
                loss += centered @ centered - np.sum((model.components_ @ centered) ** 2)
            model.partial_fit(row[None].copy(), check_input=False)  # It centres in place.
        return np.array(loss)

    # The peer is timed without scoring, and its first rows are free.
    a, b = race(lambda: ours(job, RANK), lambda: timed(lambda: peer(False)))
    found, theirs = a.answer.item(), peer(True).item()
    answers = f"loss {found:.0f} and {theirs:.0f}"
    return Line("`partial_fit`", a.seconds, b.seconds, abs(found / theirs - 1) < 0.03, answers)


def exact_pca() -> Line:
    x = fashion()
    stage(x=x)

    def scikit(solver: str) -> Timed:
        return timed(lambda: PCA(RANK, svd_solver=solver, random_state=0).fit(x).components_)

    peers = {
        f"scikit-learn, {s}": functools.partial(scikit, s) for s in ("covariance_eigh", "arpack")
    }
    peers["linfa"] = functools.partial(packaged, "linfa", str(RANK))
    first = {name: peer() for name, peer in peers.items()}
    name = min(first, key=lambda name: first[name].seconds)
    a, b = race(lambda: ours("covariance", RANK), peers[name])
    angle = scipy.linalg.subspace_angles(a.answer.T, b.answer.T).max()
    answers = f"angle {angle:.0e}; linfa takes {first['linfa'].seconds:.3g} s"
    return Line(name, a.seconds, b.seconds, angle < 1e-8, answers)


def variance_error(answer: Array) -> float:
    """The largest relative error in a variance, or in the total that the components capture.

    A row of the answer is a variance, followed by its component.
    """
    exact = np.linalg.eigvalsh(covariance())[::-1][:RANK]
    basis = np.linalg.qr(answer[:, 1:].T.astype(np.float64))[0]
    captured = np.trace(basis.T @ covariance() @ basis)
    return float(max(np.abs(answer[:, 0] / exact - 1).max(), abs(captured / exact.sum() - 1)))


def top_components() -> Line:
    """Each side is given `f64` rows, and may use any method that is accurate enough."""
    x = fashion()
    stage(x=x)

    def scikit(dtype: str, solver: str, power: int = 0) -> Timed:
        def fit() -> Array:
            pca = PCA(RANK, svd_solver=solver, iterated_power=power, random_state=0)
            pca.fit(x.astype(dtype, copy=False))
            return np.column_stack([pca.explained_variance_, pca.components_])

        return timed(fit)

    accurate: dict[tuple[str, str, int], float] = {}
    for dtype in ("float64", "float32"):
        for solver in ("covariance_eigh", "arpack", "randomized", "full"):
            # The randomised solver gets the fewest of these rounds that are enough.
            for power in (2, 4, 7, 12) if solver == "randomized" else (0,):
                run = scikit(dtype, solver, power)
                if variance_error(run.answer) <= VARIANCE_ERROR:
                    accurate[dtype, solver, power] = run.seconds
                    break
    dtype, solver, power = min(accurate, key=lambda settings: accurate[settings])
    a, b = race(lambda: ours("top-components", RANK), lambda: scikit(dtype, solver, power))
    found, theirs = variance_error(a.answer), variance_error(b.answer)
    answers = f"variances within {found:.0e} and {theirs:.0e} of the exact ones"
    name = f"scikit-learn, {solver} in {dtype}"
    return Line(name, a.seconds, b.seconds, max(found, theirs) <= VARIANCE_ERROR, answers)


def angles() -> Line:
    x = np.random.default_rng(0).normal(size=(10000, 100))
    stage(x=x)
    left, right = np.asfortranarray(x[:, :50]), np.asfortranarray(x[:, 50:])
    a, b = race(
        lambda: ours("angles", 50), lambda: timed(lambda: scipy.linalg.subspace_angles(left, right))
    )
    difference = np.abs(a.answer[0] - b.answer[::-1]).max()
    return Line("scipy", a.seconds, b.seconds, difference < 1e-12, f"difference {difference:.0e}")


def hrd(file: Path) -> Line:
    stage(x=np.load(file).astype(np.float64))
    a, b = race(lambda: ours("hrd", 10), lambda: ours("leader", 10))
    found, theirs = a.answer.item(), b.answer.item()
    answers = f"loss {found:.0f} and {theirs:.0f}"
    return Line("our `leader`", a.seconds, b.seconds, found < 1.3 * theirs, answers)
