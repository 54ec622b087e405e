"""The Explore tab. The page owns the run; these routes answer questions about one place in it."""

from playground.ui.explore import keeping, panels, stepping
from playground.ui.routes import Tab

EXPLORE = Tab("explore", "Explore", (*stepping.ROUTES, *panels.ROUTES, *keeping.ROUTES))
