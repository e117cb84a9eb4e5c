"""Output that appears whole or not at all, and that replaces only our own files."""

import json
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from ..errors import InputError
from .sources import split_segment
from .text import write_json

RECORD = ".dmcseg.json"
"""Lists the files of the result in a folder, which is how they are told from the user's."""
_INPUTS: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


@contextmanager
def sparing(sources: Iterable[str | os.PathLike]) -> Iterator[None]:
    """Within this block, a result that would remove one of these files or folders is refused."""
    token = _INPUTS.set(tuple(Path(os.path.realpath(split_segment(each)[0])) for each in sources))
    try:
        yield
    finally:
        _INPUTS.reset(token)


def check_output(folder: str | os.PathLike, overwrite: bool = False) -> None:
    """Refuse a folder that cannot take a result. Call this before long work."""
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"the output folder must be a path, not {type(folder).__name__}")
    with _writing(folder):
        path = Path(folder).resolve()
        nearest = next(each for each in (path, *path.parents) if each.exists())
        if not nearest.is_dir():
            raise InputError(f"cannot write to {str(folder)!r}: {nearest.name!r} is a file, not a folder")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"cannot write to {str(folder)!r}: permission denied; choose another folder")
        old = _recorded(path)
        _check_spared(path, old)
        if old and not overwrite:
            raise _taken(folder, "results")


@contextmanager
def staged_folder(folder: str | os.PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch folder. When the block ends well, its files replace the result in `folder`."""
    check_output(folder, overwrite)
    target = Path(folder).resolve()
    with _writing(folder):
        stage = _scratch(target, inside=target.is_dir())
        stage.mkdir(parents=True)
        try:
            yield stage
            new = sorted(path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file())
            write_json(stage / RECORD, {"format_version": 1, "files": new})
            old = sorted({*_recorded(target), *(name for name in new if os.path.lexists(target / name))})
            _check_spared(target, old)
            if old and not overwrite:
                raise _taken(folder, repr(old[0]))
            if not target.exists():
                stage.rename(target)
            elif not _swap_folders(stage, target, old):
                _swap_files(stage, target, old, new)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    _sweep(target)


@contextmanager
def staged_file(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same ending, which replaces `path` when the block ends well."""
    target = Path(path)
    scratch = target.with_name(f".{os.urandom(6).hex()}{''.join(target.suffixes[-2:]).lower()}")
    with _writing(path):
        try:
            scratch.touch()
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def _writing(path: str | os.PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.strerror is None:  # Timeout is an OSError too.
            raise
        raise InputError(f"cannot write to {str(path)!r}: {error.strerror}") from None


def _taken(folder: str | os.PathLike, what: str) -> InputError:
    return InputError(
        f"{str(folder)!r} already holds {what}; choose another folder, "
        "or overwrite (--overwrite, overwrite=True)"
    )


def _check_spared(target: Path, doomed: list[str]) -> None:
    # A folder around the target, such as a whole export, is not read for the results in it.
    within = [path for path in _INPUTS.get() if target in path.parents]
    for name in doomed:
        if any((target / name).is_relative_to(path) for path in within):
            raise InputError(f"the result would remove its own input {name!r}; write to another folder")


def _tag(target: Path) -> str:
    """Ties scratch folders to their target, whose own name may be as long as names can be."""
    return f"dmcseg-{zlib.crc32(os.fsencode(target.name)):08x}"


def _scratch(target: Path, inside: bool, kind: str = "partial") -> Path:
    return (target if inside else target.parent) / f".{_tag(target)}.{os.urandom(6).hex()}.{kind}"


def _recorded(folder: Path) -> list[str]:
    """The files of the earlier result that are still there. A record cannot name a file elsewhere."""
    try:
        paths = {name: folder / name for name in json.loads((folder / RECORD).read_bytes())["files"]}
        return [
            n for n, path in paths.items() if path.is_file() and path.parent.resolve().is_relative_to(folder)
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _swap_folders(stage: Path, target: Path, old: list[str]) -> bool:
    """Exchange the whole folder in one step, where it holds nothing of the user's and Linux can do that."""
    ours = {*old, RECORD, stage.name}
    if (
        sys.platform != "linux"
        or not old
        or target == Path.cwd()
        or {p.name for p in target.iterdir()} - ours
    ):
        return False
    import ctypes

    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    beside = _scratch(target, inside=False)
    try:
        if exchange is None or any((target / name).is_dir() for name in old):
            return False
        shutil.copymode(target, stage)
        stage.rename(beside)
    except OSError:  # The folder is a mount point, or its parent is read-only.
        return False
    here, rename_exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    if exchange(here, bytes(beside), here, bytes(target), rename_exchange) != 0:
        beside.rename(stage)
        return False
    shutil.rmtree(beside, ignore_errors=True)
    return True


def _swap_files(stage: Path, target: Path, old: list[str], new: list[str]) -> None:
    """Move all old files aside and then all new ones in, so that the two never mix. A failure undoes it."""
    if folders := [name for name in new if (target / name).is_dir()]:
        raise InputError(f"{folders[0]!r} in the output folder is a folder; move it, or write elsewhere")
    aside = _scratch(target, inside=True, kind="previous")
    # The record changes between the two, so that it always lists the files that are present.
    record = [RECORD] if (target / RECORD).exists() else []
    moves = [(target / name, aside / name) for name in (*old, *record)]
    moves += [(stage / name, target / name) for name in (RECORD, *new)]
    started = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, destination))
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(started):
            if not os.path.lexists(source):
                destination.replace(source)
        shutil.rmtree(aside, ignore_errors=True)
        raise
    shutil.rmtree(aside, ignore_errors=True)
    for parent in sorted({parent for name in old for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # It still holds files.
            (target / parent).rmdir()


def _sweep(target: Path) -> None:
    """Remove what killed runs left. The rename makes a run that is still writing there fail outright."""
    leftover = re.compile(rf"\.{_tag(target)}\.[0-9a-f]{{12}}\.(partial|previous)")
    for home in (target, target.parent):
        with suppress(OSError):
            for name in filter(leftover.fullmatch, os.listdir(home)):  # noqa: PTH208, names are faster
                shutil.rmtree((home / name).rename(_scratch(target, inside=home == target)))
