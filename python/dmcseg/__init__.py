"""Tissue classes from multi-contrast MRI by dynamic mean-shift clustering."""

from .errors import Error, InputError, Timeout
from .study import Study

__all__ = ["Error", "InputError", "Study", "Timeout"]
