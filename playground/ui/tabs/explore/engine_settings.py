"""The chart's settings, written for another engine."""

from dataclasses import replace

from pydantic import Field

from playground.sampling.engine_settings import EngineSettings, settings_for
from playground.ui.json_types import SettingValues
from playground.ui.routes import Request, quick
from playground.ui.services import Services


class EngineRequest(Request):
    engine: str
    settings: SettingValues = Field(default_factory=dict)
    bugs: list[str] = Field(default_factory=list, max_length=32)
    processors: dict[str, dict[str, float]] = Field(default_factory=dict)


def for_engine(request: EngineRequest, services: Services) -> EngineSettings:
    extra = services.processor_stages(request.processors)
    settings = services.settings(request.settings, extra)
    result = settings_for(request.engine, settings, processors=[stage.name for stage in extra])
    if request.bugs:
        bugs = "The chart has a bug switched on, and the engine runs these settings without it."
        result = replace(result, not_carried=(bugs, *result.not_carried))
    return result


ROUTES = (quick(for_engine, "settings_for"),)
