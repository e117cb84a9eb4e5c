"""The method's two experiments: contrasts together against each alone, and a result against a reference."""

from .comparison import Comparison, compare
from .lost import LostRegion
from .sections import Section
from .verification import Score, Verification, verify

__all__ = ["Comparison", "LostRegion", "Score", "Section", "Verification", "compare", "verify"]
