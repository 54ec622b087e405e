"""Two sources of logits on the same text, position by position."""

from playground.diagnosis.compare.api import compare
from playground.diagnosis.compare.comparison import Comparison
from playground.diagnosis.compare.report import ComparedPosition, ComparisonReport
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side, with_cache, without_cache

__all__ = [
    "ComparedPosition",
    "Comparison",
    "ComparisonReport",
    "FileSide",
    "ModelSide",
    "Side",
    "compare",
    "with_cache",
    "without_cache",
]
