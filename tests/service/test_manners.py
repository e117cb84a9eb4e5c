"""The library is a guest in its process: it is silent, changes no setting and raises only its own errors."""

import logging

import numpy as np
import pytest

import dmcseg
from processes import python

EVERYTHING = """
import contextlib, gc, logging, os, pathlib, random, signal, sys, threading, warnings
import highdicom, nibabel, numpy as np, PIL.Image, scipy.ndimage, SimpleITK as sitk, threadpoolctl
import dmcseg


def settings():
    return {
        "environment": dict(os.environ),
        "thread pools": threadpoolctl.threadpool_info(),
        "ITK threads": sitk.ProcessObject.GetGlobalDefaultNumberOfThreads(),
        "ITK warnings": sitk.ProcessObject.GetGlobalWarningDisplay(),
        "pixel limit": PIL.Image.MAX_IMAGE_PIXELS,
        "threads": threading.active_count(),
        "floating point": np.geterr(),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "signals": signal.getsignal(signal.SIGINT),
        "collector": gc.isenabled(),
        "folder": os.getcwd(),
    }


phantom = dmcseg.phantom.carotid()
import scipy.optimize, scipy.spatial
warnings.simplefilter("always")
before = settings()
study = dmcseg.load(dict(T1W="a", PDW="b", T2W="c", TOF="d"), folder=sys.argv[1], register=True, threads=1)
dmcseg.segment(study, threads=1).save("out", formats="nifti,nrrd,seg", probabilities=True, shading=True)
dmcseg.plaque.analyze(study, lumen=phantom.lumen, wall=phantom.wall, threads=2).save("plaque")
for name in ("labels.nii.gz", "labels.nrrd", "labels.seg.dcm"):
    whole = pathlib.Path("out", name).read_bytes()
    for length in (len(whole), len(whole) // 2, 30):
        pathlib.Path(name).write_bytes(whole[:length])
        with contextlib.suppress(dmcseg.InputError):
            dmcseg.load(name)
noise = np.random.default_rng(0).normal(size=(40, 50))
for image in (noise * 0, noise * 1e38, noise * 1e-40, np.where(noise > 1, np.nan, noise), noise[:1, :1]):
    dmcseg.segment({"a": image, "b": noise[: len(image), : image.shape[1]]}).probabilities()
after = settings()
print(*(name for name in before if before[name] != after[name]), end="")
"""


def test_nothing_is_printed_and_no_setting_changes(files, tmp_path):
    assert python(EVERYTHING, files / "dicom", cwd=tmp_path) == ""


def test_it_logs_through_logging(phantom, caplog):
    with caplog.at_level(logging.DEBUG, "dmcseg"):
        result = dmcseg.segment(phantom.study)
    assert any(f"{result.n_classes} classes" in message for message in caplog.messages)


IMAGE = np.random.default_rng(0).normal(size=(12, 14))
NONSENSE = ["text", b"bytes", -1, 1.5, 1j, [], [[1], [1, 2]], {1: 2}, {"a": None}, object(), np.zeros((0, 3))]
CALLS = {
    "segment": {"contrasts": {"T1W": IMAGE}},
    "cluster": {"points": IMAGE},
    "load": {"sources": {"T1W": IMAGE}},
    "list_series": {},
    "compare": {"study": {"T1W": IMAGE, "T2W": IMAGE**2}},
    "analyze": {"study": {"T1W": IMAGE}, "specimen": IMAGE > 0, "register": False},
}
ARGUMENTS = {
    "segment": "contrasts mask spacing settings n_classes model",
    "cluster": "points radius settings",
    "load": "sources mask folder spacing fixed",
    "list_series": "folder",
    "compare": "study mask spacing settings",
    "analyze": "study lumen specimen muscle rules names examples spacing settings n_classes",
}


@pytest.mark.parametrize(("name", "argument"), [(n, a) for n in CALLS for a in ARGUMENTS[n].split()])
def test_nonsense_raises_only_our_error(name, argument, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, refused = getattr(dmcseg.plaque if name == "analyze" else dmcseg, name), 0
    for value in NONSENSE:
        try:
            function(**CALLS[name] | {argument: value})
        except dmcseg.InputError:
            refused += 1
    assert refused >= len(NONSENSE) - 2  # 1.5 is a radius, and an empty list may mean "none".
