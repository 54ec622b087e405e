"""The result of `generate`."""

from typing import TYPE_CHECKING

from playground.decoding.run_record import RunRecord
from playground.displayed import Displayed

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go


class Run(RunRecord, Displayed):
    """The text that a strategy wrote and the record of how, with the tables and charts that a notebook can show."""

    def __repr__(self) -> str:
        return f"Run(text={self.text!r}, tokens={len(self.token_ids)}, finish={self.finish!r})"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each beam, step and recorded candidate, with the model's raw values and the sampler's."""
        from playground.views.run import run_frame

        return run_frame(self)

    def plot(self, kind: str | None = None) -> "go.Figure":
        """The "candidates" at each step, beam search's "tree", or contrastive search's "similarity" of tokens."""
        from playground.views.figures import to_plotly
        from playground.views.run import run_figure

        return to_plotly(run_figure(self, kind))
