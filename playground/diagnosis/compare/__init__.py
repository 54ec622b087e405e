"""Two sources of logits on the same text, position by position."""

from playground.diagnosis.compare.comparison import Comparison, Position, Report, reader_of
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side, afresh, token_by_token

__all__ = ["Comparison", "FileSide", "ModelSide", "Position", "Report", "Side", "afresh", "reader_of", "token_by_token"]
