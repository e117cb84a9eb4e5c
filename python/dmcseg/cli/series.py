"""`dmcseg series`"""

from pathlib import Path
from typing import Annotated

import typer

from .terminal import print_table, progress_bar


def series(folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A DICOM export.")]) -> None:
    """List the DICOM volumes in a folder, each with a key for --from."""
    from ..errors import InputError
    from ..io import list_series

    with progress_bar() as progress:
        found = list_series(folder, progress=progress)
    if not found:
        raise InputError("the folder holds no DICOM images")
    print_table(
        ["key", "series", "description", "echo ms", "part", "size", "spacing mm", "remarks"],
        [
            [
                each.key,
                "-" if each.number is None else each.number,
                each.description or "-",
                "-" if each.echo_time is None else f"{each.echo_time:g}",
                each.component,
                "x".join(map(str, each.shape)) if each.shape else "-",
                " x ".join("?" if step is None else f"{step:.3g}" for step in each.spacing),
                "; ".join(filter(None, [each.variant, each.problem and f"cannot be loaded: {each.problem}"])),
            ]
            for each in found
        ],
        left=(0, 2, 4, 5, 6, 7),
    )
