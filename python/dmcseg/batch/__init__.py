"""Cohorts: every study of a manifest, on a Dask cluster, with one table for all."""

from .cohort import run_cohort
from .job import Options, Outcome
from .manifest import TABLE, Entry, read_manifest

__all__ = ["TABLE", "Entry", "Options", "Outcome", "read_manifest", "run_cohort"]
