"""One HTML file that shows a segmentation or a plaque analysis, offline."""

from .page import write_report

__all__ = ["write_report"]
