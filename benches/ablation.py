"""Print what each part of the method is worth, and how far the defaults carry, as Markdown tables.

cases.py describes the folder.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import classic
from accuracy import METHODS, print_table, segment
from cases import Case, find_sets, read_case, score
from dmcseg import Refinement, Search, Settings, Valley
from peers import Method
from variants import VARIANTS, with_noise

SETTINGS = {
    "Defaults": Settings(),
    "No smoothing": Settings(smoothing=0),
    "No shading correction": Settings(shading=False),
    "No whitening": Settings(search=Search(whiten=False)),
    "No flattening": Settings(search=Search(flatten=0)),
    "Two radii, and every seed walks both": Settings(search=Search(adaptive=False)),
    "No restarts": Settings(search=Search(restart=False)),
    "Straight lines, not the widest path": Settings(valley=Valley(widest_path=False)),
    "No weighing of shoulders": Settings(valley=Valley(shoulders=False)),
    "Rims are kept": Settings(valley=Valley(rim=0)),
    "Nearest seeds, not covariances": Settings(refinement=Refinement(covariances=False)),
    "No MAP refinement": Settings(refinement=Refinement(sweeps=0, speck=0)),
    "`Settings.published()`": Settings.published(),
}


def with_settings(settings: Settings, case: Case, k: int) -> np.ndarray:
    return segment(case, settings=settings)


def best_single_contrast(case: Case, k: int) -> np.ndarray:
    """Chosen with the truth in hand, by Dice."""
    alone = (segment(replace(case, contrasts={name: image})) for name, image in case.contrasts.items())
    return max(alone, key=lambda labels: score(labels, case))


def print_steps(sets: dict[str, list[Case]]) -> None:
    runs = {title: partial(with_settings, settings) for title, settings in SETTINGS.items()}
    runs["One radius, random seeds"] = lambda case, k: classic.fixed_radius(case)
    runs["The best single contrast"] = best_single_contrast
    print_table([Method(title, run, ()) for title, run in runs.items()], sets)


def print_contrasts(sets: dict[str, list[Case]]) -> None:
    print("| Dice / ARI | Each contrast alone |\n| --- | --- |")
    for title, cases in sets.items():
        cells = []
        for name in cases[0].contrasts:
            alone = [score(segment(replace(c, contrasts={name: c.contrasts[name]})), c) for c in cases]
            cells.append("{} {:.2f} / {:.2f}".format(name, *np.mean(alone, axis=0)))
        print(f"| {title} | {', '.join(cells)} |", flush=True)


def print_variants(sets: dict[str, list[Case]]) -> None:
    methods = [METHODS[name] for name in ("dmcseg", "kmeans", "gmm-mrf")]
    for title, cases in sets.items():
        forms = {name: [form for case in cases for form in vary(case)] for name, vary in VARIANTS.items()}
        print(f"\n{title}:\n")
        print_table(methods, {name: found for name, found in forms.items() if found})


def print_stability(sets: dict[str, list[Case]]) -> None:
    changes = {
        "Noise of 1% of the spread": lambda case, seed: segment(with_noise(case, 0.01, seed)),
        "Another random seed": lambda case, seed: segment(case, settings=Settings(seed=seed)),
    }
    print("| ARI with the unchanged result |", " | ".join(sets), "|\n|" + " --- |" * (len(sets) + 1))
    unchanged = [[replace(case, truth=segment(case)) for case in cases] for cases in sets.values()]
    for title, change in changes.items():
        means = (
            np.mean([score(change(c, seed), c)[1] for c in cases for seed in (1, 2, 3)])
            for cases in unchanged
        )
        print("|", title, "|", " | ".join(f"{mean:.2f}" for mean in means), "|", flush=True)


TABLES = {
    "steps": print_steps,
    "contrasts": print_contrasts,
    "stability": print_stability,
    "ellipsoid": lambda sets: classic.print_modes_found(),
    "variants": print_variants,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of sets of cases, or one set")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    args = parser.parse_args()
    sets = {name: [read_case(case) for case in cases] for name, cases in find_sets(args.folder).items()}
    if not sets:
        parser.error(f"{args.folder} holds no case with a truth.nii.gz")
    for table in args.tables:
        TABLES[table](sets)
        print()


if __name__ == "__main__":
    main()
