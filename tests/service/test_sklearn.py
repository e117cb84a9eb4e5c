import sys

import numpy as np
import pytest
from sklearn.cluster import MeanShift
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import dmcseg
from dmcseg.sklearn import DynamicMeanShift

CENTERS = [(0, 0), (9, 1), (3, 10)]
POINTS, TRUTH = make_blobs([500, 300, 200], centers=CENTERS, random_state=0)


def test_it_passes_the_checks_of_scikit_learn():
    checks = check_estimator(DynamicMeanShift(), on_skip=None)
    assert "check_clustering" in {check["check_name"] for check in checks if check["status"] == "passed"}


def test_it_gives_what_cluster_gives():
    fitted, found = DynamicMeanShift(bandwidth=1.5, n_jobs=-2).fit(POINTS), dmcseg.cluster(POINTS, 1.5)
    np.testing.assert_array_equal(fitted.labels_, found.labels)
    np.testing.assert_array_equal(fitted.predict(POINTS), found.labels)
    np.testing.assert_array_equal(fitted.cluster_centers_, found.centers)
    assert fitted.bandwidth_ == pytest.approx(1.5)


def test_it_agrees_with_mean_shift_on_blobs():
    ours, theirs = DynamicMeanShift().fit(POINTS), MeanShift(bin_seeding=True).fit(POINTS)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) > 0.99
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=0.7)


def test_it_works_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), DynamicMeanShift())
    grid = {"dynamicmeanshift__bandwidth": [30, 0.3]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=2).fit(POINTS, TRUTH)
    assert search.best_params_ == {"dynamicmeanshift__bandwidth": 0.3}
    assert search.best_score_ > 0.99


@pytest.mark.parametrize(
    ("options", "points", "cause"),
    [({}, [[0, np.nan]], "NaN"), ({"bandwidth": -1}, POINTS, "-1"), ({"n_jobs": 0}, POINTS, "at least 1")],
)
def test_bad_input_is_our_error(options, points, cause):
    with pytest.raises(dmcseg.InputError, match=cause):
        DynamicMeanShift(**options).fit(points)


def test_without_scikit_learn_the_error_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "dmcseg.sklearn")
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(ImportError, match="`sklearn` extra"):
        __import__("dmcseg.sklearn")
