"""The examples of the README and the docs run as they are written.

Each block runs in a new folder with the files that its page speaks of. The Python blocks of a page share
their names. A block with a `title="NAME"` is a file that the later blocks find.
"""

import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image

import dmcseg
from dmcseg import io
from dmcseg.phantom.export import write_study
from processes import PATIENCE

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(
    r"^(pip |git |cd dmcseg$|cargo |scripts/|python3? (benches/|-m (venv|pip))|\. |bash \.ci).*", re.MULTILINE
)
"""What installs, tests or benchmarks the project. CI has steps of its own for the first two."""
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if re.search("^```(python|sh|console)$", page.read_text(encoding="utf-8"), re.MULTILINE)
]


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    """A folder with the files of one study, and that study's phantom and arrays."""
    folder = tmp_path_factory.mktemp("inputs")
    phantom = write_study(folder / "export")
    study = dmcseg.load({"T1W": "a"}, folder=folder / "export")
    arrays = dict(zip(("t1", "pd", "t2", "tof"), phantom.contrasts.values(), strict=True))
    arrays |= {"wall": phantom.wall, "lumen": phantom.lumen}
    for name, array in arrays.items():
        io.write_image(folder / f"{name}.nii.gz", array, study)
    return folder, phantom, study, arrays


def add_files(page, folder, phantom, study):
    """What only one page speaks of."""
    for name in {"cli": ("first", "second"), "cohorts": ("007", "008", "009")}.get(page, ()):
        (folder / name).mkdir()
        for file in folder.glob("*.nii.gz"):
            shutil.copy(file, folder / name)
    if page == "services":
        shutil.copytree(ROOT / "examples", folder / "examples")
    if page == "inputs-outputs":
        for file in (folder / "export/series-3").iterdir():
            dataset = pydicom.dcmread(file)
            dataset.SeriesDescription = "t2_tse_tra"
            dataset.save_as(file)
        wall = sitk.Cast(sitk.ReadImage(folder / "wall.nii.gz"), sitk.sitkUInt8)
        for key, value in {"Name": "wall", "LabelValue": "1", "Layer": "0"}.items():
            wall.SetMetaData(f"Segment0_{key}", value)
        sitk.WriteImage(wall, folder / "wall.seg.nrrd")
    if page == "experiments":
        artery = dmcseg.load({"T1W": "a", "PDW": "b", "T2W": "c", "TOF": "d"}, folder=folder / "export")
        dmcseg.plaque.analyze(artery, lumen=phantom.lumen, wall=phantom.wall).save(folder / "artery")
        reader = phantom.lumen + 2 * phantom.wall + phantom.region("necrotic_core")
        io.write_labels(folder / "reader.nii.gz", reader, study)
        slide = phantom.wall.astype(np.uint8) + phantom.region("calcification")
        Image.fromarray(slide[4]).save(folder / "slide.png")
        (folder / "sections.csv").write_text("reference,result,slice\nslide.png,artery,4\n")


def examples(text):
    """(language, title, code). Each command of a transcript is an example of its own."""
    for language, title, code in BLOCK.findall(text):
        if language == "console":
            yield from (("sh", "", command) for command in re.findall(r"^\$ (.*)", code, re.MULTILINE))
        elif title or language in ("python", "sh"):
            yield language, title, code


def run_shell(code):
    """Servers get free ports in place of the page's, and end with the block."""

    @cache
    def free(port):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return str(listener.getsockname()[1])

    code = re.sub(r"(?<=127\.0\.0\.1:)8\d{3}", lambda port: free(port[0]), NOT_RUN.sub("", code))
    path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}
    with subprocess.Popen(["bash", "-euc", code], env=environment, start_new_session=True) as shell:
        try:
            assert shell.wait(PATIENCE) == 0, code
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, common, tmp_path, monkeypatch):
    source, phantom, study, arrays = common
    inputs = shutil.copytree(source, tmp_path / "inputs")
    add_files(page.stem, inputs, phantom, study)
    points = np.stack([image[phantom.wall] for image in phantom.contrasts.values()], axis=1)
    names = {"dmcseg": dmcseg, "points": points, **arrays}
    for number, (language, title, code) in enumerate(examples(page.read_text(encoding="utf-8"))):
        if title:
            (inputs / title).write_text(code, encoding="utf-8")
            continue
        monkeypatch.chdir(shutil.copytree(inputs, tmp_path / str(number)))
        if language == "sh":
            run_shell(code)
        else:
            (script := Path.cwd() / "example.py").write_text(code, encoding="utf-8")
            names = runpy.run_path(str(script), names, "__main__")


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        text = BLOCK.sub("", page.read_text(encoding="utf-8"))
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
