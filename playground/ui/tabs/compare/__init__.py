"""The Compare tab's routes."""

from playground.ui.routes import Tab
from playground.ui.tabs.compare import positions, prompt_set

COMPARE = Tab("compare", "Compare", (*positions.ROUTES, *prompt_set.ROUTES))
