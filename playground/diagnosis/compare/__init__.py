"""Two sources of logits on the same text, position by position."""

from playground.diagnosis.compare.comparison import ComparedPosition, Comparison, ComparisonReport, reader_of
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side, afresh, token_by_token

__all__ = [
    "ComparedPosition",
    "Comparison",
    "ComparisonReport",
    "FileSide",
    "ModelSide",
    "Side",
    "afresh",
    "reader_of",
    "token_by_token",
]
