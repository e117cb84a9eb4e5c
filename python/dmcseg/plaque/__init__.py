"""Named plaque tissues and their measurements, for one artery or specimen."""

from .analysis import Analysis
from .pipeline import analyze

__all__ = ["Analysis", "analyze"]
