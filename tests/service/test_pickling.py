import pickle

import numpy as np
import pytest

import dmcseg
from processes import python


def copied(value):
    return pickle.loads(pickle.dumps(value))


def saved(value, folder):
    value.save(folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "settings", [dmcseg.Settings(valley=dmcseg.Valley(ratio=1.5)), dmcseg.Settings.published()]
)
def test_settings(settings):
    assert copied(settings) == settings


@pytest.mark.parametrize("kind", [dmcseg.Error, dmcseg.InputError, dmcseg.Timeout])
def test_errors(kind):
    error = copied(kind("the cause"))
    assert (type(error), str(error)) == (kind, "the cause")


def test_a_study_and_its_model_serve_in_another_process(phantom, tmp_path):
    result = dmcseg.segment(phantom.study, phantom.wall)
    (tmp_path / "sent").write_bytes(pickle.dumps((result.study, result.model)))
    code = """
        import pathlib, pickle, dmcseg
        study, model = pickle.loads(pathlib.Path("sent").read_bytes())
        pathlib.Path("returned").write_bytes(pickle.dumps(dmcseg.segment(study, model=model)))
    """
    python(code, cwd=tmp_path)
    returned = pickle.loads((tmp_path / "returned").read_bytes())
    np.testing.assert_array_equal(returned.labels, dmcseg.segment(result.study, model=result.model).labels)


def test_a_result_before_and_after_it_was_used(phantom, tmp_path):
    result = dmcseg.segment(phantom.study, phantom.wall)
    fresh, expected = copied(result), saved(result, tmp_path / "original")
    assert saved(fresh, tmp_path / "fresh") == saved(copied(result), tmp_path / "used") == expected
    np.testing.assert_array_equal(copied(result).probabilities(), result.probabilities())


def test_series_and_a_study_from_dicom(files, tmp_path):
    study = copied(dmcseg.load(copied(dmcseg.list_series(files / "dicom")[:2])))
    dmcseg.segment(study).save(tmp_path, report=False)
    assert (tmp_path / "labels.seg.dcm").is_file()


def test_an_analysis_and_a_comparison(phantom, tmp_path):
    analysis = dmcseg.plaque.analyze(phantom.study, lumen=phantom.lumen, wall=phantom.wall)
    for name, value in {"a": analysis, "c": dmcseg.compare(phantom.study, mask=phantom.wall)}.items():
        assert saved(value, tmp_path / name) == saved(copied(value), tmp_path / f"{name}-copy")


def test_clusters():
    points = np.random.default_rng(0).normal(size=(400, 2)) + np.repeat([[0], [9]], 200, axis=0)
    found = dmcseg.cluster(points)
    np.testing.assert_array_equal(copied(found).predict(points), found.labels)
