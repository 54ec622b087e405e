"""The page's tabs."""

from playground.ui.routes import Tab
from playground.ui.tabs.compare import COMPARE
from playground.ui.tabs.doctor import DOCTOR
from playground.ui.tabs.explore import EXPLORE
from playground.ui.tabs.learn import LEARN
from playground.ui.tabs.search import SEARCH
from playground.ui.tabs.shell import SHELL

#: In the order of the page.
TABS: tuple[Tab, ...] = (EXPLORE, LEARN, SEARCH, COMPARE, DOCTOR)
#: With the routes that every tab uses.
ALL_TABS = (SHELL, *TABS)
