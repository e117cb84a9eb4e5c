"""Named plaque tissues and their measurements, for one artery or specimen."""

from .analysis import Analysis

__all__ = ["Analysis"]
