"""The Doctor tab: explain my logits, and name my bug from one case. It reads numbers, and never runs anyone's code."""

from playground.ui.server.routes import Tab
from playground.ui.tabs.doctor import files, results

DOCTOR = Tab("doctor", "Doctor", (*files.ROUTES, *results.ROUTES))
