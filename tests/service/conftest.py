import numpy as np
import pytest

import dmcseg
from dmcseg import io
from dmcseg.phantom.export import write_study


@pytest.fixture(scope="package")
def phantom():
    return dmcseg.phantom.carotid(shape=(4, 64, 72))


@pytest.fixture(scope="package")
def files(tmp_path_factory, phantom):
    """A DICOM export in `dicom`, and NIfTI files named after the contrasts."""
    folder = tmp_path_factory.mktemp("inputs")
    write_study(folder / "dicom")
    for name, image in phantom.contrasts.items():
        io.write_image(folder / f"{name}.nii.gz", image, phantom.study)
    return folder


@pytest.fixture(params=["segment", "model", "cluster", "plaque", "compare", "load NIfTI", "load DICOM"])
def call(request, phantom, files):
    """A long call of the library. It takes `threads`, `timeout` and `progress`, and returns an array."""
    study, wall = phantom.study, phantom.wall
    points = np.stack([image[wall] for image in phantom.contrasts.values()], axis=1)
    model = dmcseg.segment(study, wall).model
    nifti = {name: files / f"{name}.nii.gz" for name in phantom.contrasts}
    return {
        "segment": lambda **o: dmcseg.segment(study, **o).labels,
        "model": lambda **o: dmcseg.segment(study, wall, model=model, **o).labels,
        "cluster": lambda **o: dmcseg.cluster(points, **o).labels,
        "plaque": lambda **o: dmcseg.plaque.analyze(study, lumen=phantom.lumen, wall=wall, **o).tissues,
        "compare": lambda **o: dmcseg.compare(study, mask=wall, **o).combined.labels,
        "load NIfTI": lambda **o: dmcseg.load(nifti, register=True, **o).contrasts["TOF"],
        "load DICOM": lambda **o: dmcseg.load({"PDW": "b"}, folder=files / "dicom", **o).contrasts["PDW"],
    }[request.param]
