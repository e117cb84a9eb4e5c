"""The example service under real gunicorn workers on loopback."""

import gzip
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import nibabel as nib
import numpy as np
import pytest

import dmcseg
from dmcseg import io
from processes import PATIENCE, started

WARM_UP = "import dmcseg; dmcseg.segment(dmcseg.phantom.carotid().study, threads=2)"
"""Run by gunicorn before it forks, so that the workers' parent has used dmcseg and its threads."""


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    config = tmp_path_factory.mktemp("gunicorn") / "config.py"
    config.write_text(WARM_UP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "service:app", f"--bind=fd://{listener.fileno()}"]
        command += ["--preload", "--workers=2", "--worker-class=uvicorn_worker.UvicornWorker"]
        command += [f"--config={config}", "--no-control-socket"]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/segment"
        with (
            started(command, cwd=Path(__file__).parents[2] / "examples", pass_fds=[listener.fileno()]),
            httpx.Client(timeout=PATIENCE, trust_env=False) as client,
        ):
            yield lambda **request: client.post(url, **request)


def uploads(folder, seed, ending=".nii.gz"):
    phantom, files = dmcseg.phantom.carotid(seed, shape=(3, 64, 72)), {}
    for name, image in (phantom.contrasts | {"mask": phantom.wall}).items():
        io.write_image(path := folder / f"{name}{ending}", image, phantom.study)
        files[name] = (path.name, path.read_bytes())
    sources = {name: folder / filename for name, (filename, _) in files.items()}
    return files, dmcseg.load({name: sources[name] for name in phantom.contrasts}, sources["mask"])


def test_concurrent_requests_get_their_own_labels_or_the_cause(post, tmp_path):
    good = []
    for seed, (n_classes, ending) in enumerate([(None, ".nii.gz"), (None, ".nii"), (3, ".nii.gz")]):
        files, study = uploads(tmp_path, seed, ending)
        request = {"files": files, "params": {"n_classes": n_classes} if n_classes else {}}
        good.append((request, dmcseg.segment(study, n_classes=n_classes).labels))
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    empty = nib.Nifti1Image(np.zeros(study.shape[::-1], np.uint8), nib.load(tmp_path / "mask.nii.gz").affine)
    bad = [
        ({"files": files | {"TOF": ("a.nii", b"not an image")}}, "'TOF': it is not a NIfTI image"),
        ({"files": files | {"PDW": ("a.nii.gz", files["PDW"][1][:9000])}}, "'PDW'"),
        ({"files": files | {"mask": ("a.nii", empty.to_bytes())}}, "the mask"),
        ({"files": {"T1W": ("a.nii", header.binaryblock + bytes(9))}}, "the limit is"),
        ({"files": {"T1W": ("a.nhdr", b"NRRD0004\n")}}, "must be a .nii"),
        ({"files": [("T1W", files["T1W"])] * 2}, "twice"),
        ({"files": files, "params": {"n_classes": 0}}, "n_classes"),
        ({"data": {"T1W": "t1.nii"}}, "must be a .nii"),
        ({}, "no contrasts"),
    ]
    cases = [*good, *bad, *good] * 3
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda case: post(**case[0]), cases))
    for response, (_, expected) in zip(responses, cases, strict=True):
        if isinstance(expected, str):
            assert response.status_code == 422
            assert expected in response.json()["detail"]
        else:
            assert response.status_code == 200
            image = nib.Nifti1Image.from_bytes(gzip.decompress(response.content))
            np.testing.assert_array_equal(np.asarray(image.dataobj).T, expected)


def test_the_name_of_an_upload_is_not_a_path(post, tmp_path):
    files, _ = uploads(tmp_path, 0)
    aim = tmp_path / "elsewhere.nii.gz"
    assert post(files={str(aim): (str(aim), files["T1W"][1])}).status_code == 200
    assert not aim.exists()
