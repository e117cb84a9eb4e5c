"""Generated carotid arteries with known tissues. Their signal levels are invented."""

from .scan import Phantom, carotid

__all__ = ["Phantom", "carotid"]
