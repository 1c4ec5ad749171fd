"""Prints subspaces' speed beside its peers' as a table, and fails if their answers differ."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import completion
import mixed
import streams
import tables
import tasks
import wide
from harness import Line, Missing


def main() -> int:
    def data(name: str) -> Path:
        if not arguments.data or not (path := Path(arguments.data) / name).exists():
            raise Missing(f"needs {name} in the folder that --data names")
        return path

    # Each work has the ratio that it must reach.
    works: dict[str, tuple[float, Callable[[], Line]]] = {
        "moments-tall": (1.2, lambda: tasks.moments(160000, 100)),
        "moments-wide": (1, lambda: tasks.moments(20000, 784)),
        "landscape": (5, tasks.landscape),
        "lenk": (100, lambda: tasks.reduced_rank(data("lenk.csv"))),
        "school": (100, lambda: tasks.reduced_rank(data("school.csv"))),
        "incremental-svd": (15, streams.incremental_svd),
        "rows": (10, lambda: streams.single_rows("rows")),
        "portfolio": (4, lambda: streams.single_rows("portfolio")),
        "top-components": (1.2, streams.top_components),
        "exact-pca": (1, streams.exact_pca),
        "krylov": (1.5, lambda: wide.krylov(data("sms.mtx"))),
        "sparse-sketch": (10, lambda: wide.sparse_sketch(data("sms.mtx"))),
        "single-fit": (1, wide.single_fit),
        "single-transform": (1, wide.single_transform),
        "angles": (1.5, streams.angles),
        "hrd": (1, lambda: streams.hrd(data("mnist50.npy"))),
        **mixed.works(data),
        **tables.works(data),
        **completion.works(data),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default=os.environ.get("SUBSPACES_DATA"), metavar="FOLDER")
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(works)} [default: all]")
    arguments = parser.parse_args()
    if unknown := set(arguments.work) - set(works):
        parser.error(f"no work is named {min(unknown)}")

    print("| work | peer | ours, s | peer, s | ratio | target | answers |\n" + "|---" * 7 + "|")
    agree = True
    for name in arguments.work or works:
        target, run = works[name]
        try:
            line = run()
        except Missing as missing:
            print(f"skipped {name}: {missing}", file=sys.stderr)
            continue
        ratio, agree = line.theirs / line.ours, agree and line.agree
        cells = [name, line.peer, f"{line.ours:.3g}", f"{line.theirs:.3g}", f"{ratio:.3g}x"]
        cells += [f"{target}x" + " MISSED" * (ratio < target)]
        cells += [line.answers + " DIFFER" * (not line.agree)]
        print("|", " | ".join(cells), "|", flush=True)
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
