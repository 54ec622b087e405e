"""The Explore tab. The page owns the run; these routes answer questions about one position in it."""

from playground.ui.routes import Tab
from playground.ui.tabs.explore import constraint, panels, ranking, share, steps, text_input

EXPLORE = Tab(
    "explore",
    "Explore",
    (*constraint.ROUTES, *text_input.ROUTES, *steps.ROUTES, *panels.ROUTES, *ranking.ROUTES, *share.ROUTES),
)
