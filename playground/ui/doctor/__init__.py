"""The Doctor tab: explain my logits, and name my bug from one case. It reads numbers, and never runs anyone's code."""

from playground.ui.doctor import files, results
from playground.ui.routes import Tab

DOCTOR = Tab("doctor", "Doctor", (*files.ROUTES, *results.ROUTES))
