"""The endpoints that programs call with gradio_client. Their types are published, and checked here: Gradio does not."""

import functools
import inspect as signatures
import json
from collections.abc import Callable
from typing import Any

import gradio as gr
from pydantic import ConfigDict, ValidationError, validate_call
from pydantic_core import to_json

from playground.decoding.formats.run_json import RunDocument, run_document
from playground.decoding.generate import DEFAULT_NEW_TOKENS, Generation
from playground.decoding.inspection import Inspection, inspect_prompt
from playground.errors import PlaygroundError, describe_invalid
from playground.serving import processor_calls
from playground.serving.gradio_adapter import add_api_endpoint, uncounted_api_call
from playground.serving.jobs import Job, Priority, running
from playground.serving.services import SharedServices
from playground.ui.errors import ProcessorTimeoutError

#: Calls that run at once, and calls that may wait for them.
AT_ONCE = 2
WAITING = 64
#: A call that waits for a processor has a thread, and does not count as running.
THREADS = AT_ONCE + processor_calls.AT_ONCE + processor_calls.MAX_WAITING


def add_endpoints(blocks: gr.Blocks, services: SharedServices) -> None:
    """Call this inside the page's `gr.Blocks`."""
    default = services.models.default

    def inspect(
        prompt: str | list[int] | list[dict[str, Any]] | dict[str, Any],
        model: str = default,
        top: int = 5,
        settings: dict[str, Any] | None = None,
        chat: bool = False,
        template_options: dict[str, Any] | None = None,
    ) -> Inspection:
        """The top candidates, with logits and probabilities, at every position of a prompt (text, ids or messages)."""
        services.limits.check("top", top)
        extra = services.processor_stages(None)
        checked, opened = services.settings(settings or {}, extra), services.model(model)
        return inspect_prompt(opened, services.prompt(opened, prompt, chat, template_options), checked, top, extra)

    def generate(
        prompt: str | list[int] | list[dict[str, Any]] | dict[str, Any],
        model: str = default,
        max_new_tokens: int = DEFAULT_NEW_TOKENS,
        settings: dict[str, Any] | None = None,
        chat: bool = False,
        top: int = 5,
        template_options: dict[str, Any] | None = None,
    ) -> RunDocument:
        """Continue a prompt (text, ids or messages). `settings` holds fields of playground.Settings."""
        services.limits.check("top", top)
        services.limits.check("new_tokens", max_new_tokens)
        extra = services.processor_stages(None)
        checked, opened = services.settings(settings or {}, extra), services.model(model)
        prepared = services.prompt(opened, prompt, chat, template_options)
        generation = Generation(opened, prepared, checked, max_new_tokens, top=top, extra=extra, kept_bytes=0)
        return run_document(generation.result(), top)

    for endpoint in (inspect, generate):
        add_api_endpoint(_checked(endpoint, blocks, services), AT_ONCE)


def _checked(endpoint: Callable[..., Any], blocks: gr.Blocks, services: SharedServices) -> Callable[..., Any]:
    validated = validate_call(config=ConfigDict(strict=True))(endpoint)
    parameters = signatures.signature(endpoint).parameters.values()

    @functools.wraps(endpoint)
    def call(*values: Any) -> Any:
        given = zip(parameters, values, strict=True)
        job = Job(Priority.LONG, may_batch=False)
        job.release_api_slot = functools.partial(uncounted_api_call, blocks)
        try:
            with services.jobs.open(job), running(job):
                # A client sends null for what it leaves out.
                result = validated(**{parameter.name: value for parameter, value in given if value is not None})
        except ValidationError as error:
            raise gr.Error(f"The call is not valid: {describe_invalid(error)}", print_exception=False) from None
        except (PlaygroundError, ProcessorTimeoutError) as error:
            raise gr.Error(str(error), print_exception=False) from None
        return json.loads(to_json(result, inf_nan_mode="null"))

    return call
