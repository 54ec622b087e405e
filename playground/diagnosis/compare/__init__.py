"""Two sources of logits on the same text, position by position."""

from playground.diagnosis.compare.api import compare, comparison_of
from playground.diagnosis.compare.comparison import Comparison
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.saved_logits.comparison import LoopComparison
from playground.diagnosis.compare.sides import FileSide, ModelSide

__all__ = ["Comparison", "ComparisonReport", "FileSide", "LoopComparison", "ModelSide", "compare", "comparison_of"]
