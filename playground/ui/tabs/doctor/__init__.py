"""The Doctor tab: explain my logits, and name a sampler's or a loop's bug. It never runs anyone's code."""

from playground.ui.routes import Tab
from playground.ui.tabs.doctor import files, loop, results

DOCTOR = Tab("doctor", "Doctor", (*files.ROUTES, *results.ROUTES, *loop.ROUTES))
