"""What a lesson can let its reader change: the prompt, the seed, a setting's slider, or a slider made for lessons."""

from collections.abc import Mapping
from dataclasses import dataclass

from playground.sampling.settings import SPECS
from playground.sampling.values import Number


@dataclass(frozen=True)
class OwnSlider:
    """A slider for something that is not a sampler setting."""

    label: str
    help: str
    range: Number
    step: float
    start: float


OWN_SLIDERS: Mapping[str, OwnSlider] = {
    "boost": OwnSlider(
        "added to one logit", "It moves the token marked “slider”, and no other.", Number(-5, 5), step=0.05, start=0
    ),
    "steps": OwnSlider(
        "tokens written", "The chart shows the choice that comes next.", Number(0, 40, whole=True), step=1, start=0
    ),
    "random_number": OwnSlider(
        "random number", "A computer rolls it. Here you may choose.", Number(0, 0.999), step=0.001, start=0.5
    ),
}
#: The settings that have a slider and act on a single step. The searches' settings do not.
SETTING_SLIDERS = tuple(name for name, spec in SPECS.items() if spec.slider and (spec.stage or spec.tunes))
CONTROLS = ("prompt", "seed", *OWN_SLIDERS, *SETTING_SLIDERS)


def control_label(name: str) -> str:
    return OWN_SLIDERS[name].label if name in OWN_SLIDERS else SPECS[name].label
