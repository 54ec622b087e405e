"""The Learn tab: a teacher's own lessons, the basics and the pitfalls."""

from playground.ui.routes import Tab
from playground.ui.tabs.learn import basics, contents, pitfalls

LEARN = Tab("learn", "Learn", (*contents.ROUTES, *pitfalls.ROUTES, *basics.ROUTES), path="pitfalls")
