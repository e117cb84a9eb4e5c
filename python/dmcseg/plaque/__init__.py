"""Named plaque tissues and their measurements, for one artery or specimen."""

from typing import TYPE_CHECKING

from .analysis import Analysis

__all__ = ["Analysis", "analyze"]

if TYPE_CHECKING:
    from .pipeline import analyze
else:

    def __getattr__(name: str) -> object:
        # The pipeline's libraries take half a second to load, and reading a result needs none of them.
        if name != "analyze":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .pipeline import analyze

        return analyze
