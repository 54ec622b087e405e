"""Two sources of logits on the same text, position by position."""

from playground.diagnosis.compare.api import compare
from playground.diagnosis.compare.comparison import Comparison
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side, with_cache, without_cache

__all__ = [
    "Comparison",
    "ComparisonReport",
    "FileSide",
    "ModelSide",
    "Side",
    "compare",
    "with_cache",
    "without_cache",
]
