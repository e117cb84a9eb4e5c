"""A segmentation service: NIfTI images in, NIfTI labels out. docs/services.md shows how to run it."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.datastructures import FormData
from fastapi.responses import JSONResponse

import dmcseg
from dmcseg.io import write_labels

TIMEOUT = 30.0
"""Seconds for reading, and again for segmenting."""

app = FastAPI(title="dmcseg")


@app.post("/segment")
async def segment(request: Request, n_classes: int | None = None) -> Response:
    """Each field of the form is a contrast of that name, or the `mask`."""
    async with request.form() as form:
        labels = await run_in_threadpool(label, form, n_classes)
    return Response(labels, media_type="application/gzip")


def label(form: FormData, n_classes: int | None) -> bytes:
    with TemporaryDirectory() as folder:
        files = save_uploads(form, Path(folder))
        mask = files.pop("mask", None)
        study = dmcseg.load(files, mask, threads=1, timeout=TIMEOUT)
        result = dmcseg.segment(study, n_classes=n_classes, threads=1, timeout=TIMEOUT)
        write_labels(path := Path(folder, "labels.nii.gz"), result.labels, study)
        return path.read_bytes()


def save_uploads(form: FormData, folder: Path) -> dict[str, Path]:
    """Only NIfTI is taken: the header of an NRRD or MetaImage file can name any file of the server."""
    files: dict[str, Path] = {}
    for name, upload in form.multi_items():
        if isinstance(upload, str) or not (given := str(upload.filename).lower()).endswith(
            (".nii", ".nii.gz")
        ):
            raise dmcseg.InputError(f"{name!r} must be a .nii or .nii.gz file")
        if name in files:
            raise dmcseg.InputError(f"{name!r} was sent twice")
        files[name] = folder / f"{len(files)}{'.nii.gz' if given.endswith('.gz') else '.nii'}"
        with files[name].open("wb") as file:
            shutil.copyfileobj(upload.file, file)
    return files


@app.exception_handler(dmcseg.Error)
def refuse(request: Request, error: dmcseg.Error) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 503 if isinstance(error, dmcseg.Timeout) else 422)
