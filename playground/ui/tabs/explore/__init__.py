"""The Explore tab. The page owns the run; these routes answer questions about one position in it."""

from playground.ui.routes import Tab
from playground.ui.tabs.explore import constraint, conversation, panels, share, steps, typed_text

EXPLORE = Tab(
    "explore",
    "Explore",
    (*constraint.ROUTES, *conversation.ROUTES, *steps.ROUTES, *panels.ROUTES, *share.ROUTES, *typed_text.ROUTES),
)
