"""The Explore tab. The page owns the run; these routes answer questions about one position in it."""

from playground.ui.routes import Tab
from playground.ui.tabs.explore import constraint, engine_settings, panels, ranking, share, steps, text_input

EXPLORE = Tab(
    "explore",
    "Explore",
    tuple(
        route
        for module in (constraint, text_input, steps, panels, ranking, share, engine_settings)
        for route in module.ROUTES
    ),
)
