"""Print matched Dice / adjusted Rand index of dmcseg and its peers, as a Markdown table.

Each figure is the mean over a set's cases. (k) marks a method that is told the true number of classes.
cases.py describes the folder; requirements.txt lists the peers' packages.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cases import Case, find_sets, read_case, score
from peers import PEERS, Method


def segment(case: Case, **options) -> np.ndarray:
    import dmcseg

    return dmcseg.segment(case.contrasts, mask=case.mask, spacing=case.spacing, **options).labels


METHODS = {
    "dmcseg": Method("dmcseg", lambda case, k: segment(case), ("dmcseg",)),
    "dmcseg-k": Method("dmcseg", lambda case, k: segment(case, n_classes=k), ("dmcseg",), told=True),
    **PEERS,
}
SPEED_PEERS = ("mlpack", "faiss", "gmm-mrf-quick")


def mean_scores(method: Method, cases: Sequence[Case], verbose: bool) -> str:
    """One cell. A case on which the method fails is reported, and left out of the mean."""
    scores = []
    for case in cases:
        try:
            labels = method.run(case, case.n_classes)
        except Exception as error:
            print(f"{method.title} failed on {case.name}: {error!r}", file=sys.stderr)
            continue
        scores.append(score(labels, case))
        if verbose:
            print("{} on {}: {:.3f} / {:.3f}".format(method.title, case.name, *scores[-1]), file=sys.stderr)
    if not scores:
        return "failed"
    failed = len(cases) - len(scores)
    return "{:.2f} / {:.2f}".format(*np.mean(scores, axis=0)) + (f" ({failed} failed)" if failed else "")


def print_table(methods: Sequence[Method], sets: Mapping[str, Sequence[Case]], verbose: bool = False) -> None:
    def print_row(*cells: str) -> None:
        print("|", " | ".join(cells), "|", flush=True)

    print_row("Dice / ARI", *sets)
    print_row(*["---"] * (len(sets) + 1))
    for method in methods:
        if method.missing:
            cells = [f"{', '.join(method.missing)} not installed"] * len(sets)
        else:
            cells = [mean_scores(method, cases, verbose) for cases in sets.values()]
        print_row(method.title + " (k)" * method.told, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of sets of cases, or one set")
    parser.add_argument("--sets", nargs="+", metavar="SET", help="default: all")
    parser.add_argument(
        "--methods",
        nargs="+",
        choices=METHODS,
        default=[name for name in METHODS if name not in SPEED_PEERS],
        help=f"default: all but {', '.join(SPEED_PEERS)}",
    )
    parser.add_argument("--cases", action="store_true", help="also print each case's scores, to stderr")
    args = parser.parse_args()

    found = find_sets(args.folder)
    if not found:
        parser.error(f"{args.folder} holds no case with a truth.nii.gz")
    if unknown := set(args.sets or ()) - set(found):
        parser.error(f"no set is named {', '.join(sorted(unknown))}; there are {', '.join(found)}")
    sets = {name: [read_case(case) for case in found[name]] for name in args.sets or found}
    print_table([METHODS[name] for name in args.methods], sets, args.cases)


if __name__ == "__main__":
    main()
