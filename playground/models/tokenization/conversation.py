"""A prompt that is a list of messages, with the options for the chat template.

Every conversation is read here, whether it comes from Python, a file, the page or the HTTP API.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from playground.errors import PlaygroundError
from playground.keywords import closest

#: A list of messages, or a chat request that holds one under "messages".
Messages = Sequence[Mapping[str, Any]] | Mapping[str, Any]
TemplateOptions = Mapping[str, Any]

#: The roles of chat APIs. Any other must be one that the model's template names.
ROLES = ("system", "developer", "user", "assistant", "tool", "function")

_OPTION_GROUPS = ("chat_template_kwargs", "template_options")
_OPTIONS = ("tools", "documents", "enable_thinking", "reasoning_effort")
_HOW_IT_ENDS = ("add_generation_prompt", "continue_final_message")
#: The keys of a request that make up its prompt.
PROMPT_KEYS = ("prompt", "messages", "system", "chat", *_OPTIONS, *_OPTION_GROUPS, *_HOW_IT_ENDS)
# The other keys of chat requests to OpenAI, Anthropic, llama-server, vLLM and Ollama. These say how to write the reply.
_REPLY_KEYS = (
    "temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "stop", "stop_sequences", "n", "max_tokens",
    "max_completion_tokens", "n_predict", "min_tokens", "ignore_eos", "presence_penalty", "frequency_penalty",
    "repetition_penalty", "repeat_penalty", "logit_bias", "response_format", "format", "json_schema", "grammar",
    "tool_choice", "parallel_tool_calls", "verbosity", "prediction", "modalities", "options", "best_of",
    "use_beam_search", "length_penalty", "early_stopping", "stop_token_ids", "allowed_token_ids", "bad_words",
    "include_stop_str_in_output", "skip_special_tokens", "spaces_between_special_tokens", "structured_outputs",
    "guided_json", "guided_regex", "guided_choice", "guided_grammar", "samplers", "min_keep", "top_n_sigma", "tfs_z",
    "repeat_last_n", "dynatemp_range", "dynatemp_exponent", "mirostat", "mirostat_tau", "mirostat_eta",
    "xtc_probability", "xtc_threshold", "dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n",
    "dry_sequence_breakers", "reasoning_format",
)  # fmt: skip
# These change neither the prompt nor the reply.
_DELIVERY_KEYS = (
    "model", "id", "user", "metadata", "stream", "stream_options", "logprobs", "top_logprobs", "store", "service_tier",
    "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "cache_prompt", "keep_alive", "n_probs",
    "post_sampling_probs", "timings_per_token", "return_progress", "id_slot", "prompt_logprobs", "request_id",
    "priority", "cache_salt", "return_token_ids", "return_tokens_as_token_ids",
)  # fmt: skip
_EXAMPLE = '{"role": "user", "content": "Hello"}'
_ENDING = "A last message from the assistant is continued, and after any other a new reply is opened."


@dataclass(frozen=True)
class Conversation:
    """Checked messages and options, as plain JSON values. Make one with `conversation_of`."""

    messages: tuple[dict[str, Any], ...]
    #: Variables for the template, such as `enable_thinking` or `tools`.
    options: dict[str, Any] = field(default_factory=dict)
    #: The settings for the reply, such as `temperature`, that came in the same request. They are not applied.
    unused: tuple[str, ...] = field(default=(), compare=False)

    @property
    def continues_reply(self) -> bool:
        """Whether the last message is a reply that the model is to go on with."""
        return bool(self.messages[-1]["role"] == "assistant")

    @property
    def characters(self) -> int:
        return sum(len(text_of(message)) for message in self.messages)


def text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content", "")
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def conversation_of(prompt: object, chat: bool = False, options: TemplateOptions | None = None) -> Conversation | None:
    """The conversation that a prompt stands for, or None for plain text or token ids.

    With `chat`, text is one message from the user.
    """
    if isinstance(prompt, Conversation):
        return replace(prompt, options=prompt.options | _checked_options(options)) if options else prompt
    if isinstance(prompt, Mapping):
        if not isinstance(prompt.get("messages"), list | tuple):
            raise PlaygroundError(
                f'A conversation is a list of messages, such as [{_EXAMPLE}], or has such a list under "messages".'
            )
        return conversation_of(prompt_of(prompt, options=options))
    if isinstance(prompt, str) and chat:
        prompt = [{"role": "user", "content": prompt}]
    if isinstance(prompt, list | tuple) and prompt and isinstance(_as_mapping(prompt[0]), Mapping):
        messages = tuple(_checked_message(message, f"Message {number}") for number, message in enumerate(prompt, 1))
        return Conversation(messages, _checked_options(options))
    if options:
        raise PlaygroundError("Template options need a conversation: a list of messages, or text with chat turned on.")
    return None


def prompt_of(request: Mapping[str, Any], chat: bool = False, options: TemplateOptions | None = None) -> Any:
    """The text, token ids or `Conversation` of a request, such as {"system": ..., "messages": [...]}.

    `chat` is for a request that does not say, and `options` replace the request's own.
    """
    known = (*PROMPT_KEYS, *_REPLY_KEYS, *_DELIVERY_KEYS)
    request = {key: value for key, value in request.items() if value is not None}
    for key in request:
        if key not in known:
            hint = f'Did you mean "{meant}"?' if (meant := closest(key, known)) else "Leave it out."
            raise PlaygroundError(
                f'The key "{key!s:.60}" is not known in a request. {hint} '
                'A variable for the chat template goes under "chat_template_kwargs".'
            )
    if "prompt" in request and "messages" in request:
        raise PlaygroundError('It has both "prompt" and "messages". Keep one.')
    if "prompt" not in request and "messages" not in request:
        raise PlaygroundError('It has no "prompt" and no "messages".')
    if not isinstance(chat := request.get("chat", chat), bool):
        raise PlaygroundError(f'"chat" must be true or false, not {chat!r:.60}.')

    prompt = request.get("messages", request.get("prompt"))
    variables = {key: request[key] for key in _OPTIONS if request.get(key, []) != []}
    for group in (*map(request.get, _OPTION_GROUPS), options):
        variables |= _checked_options(group)
    conversation = conversation_of(prompt, chat or "system" in request, variables)
    if conversation is None:
        if "system" in request or (not isinstance(prompt, str) and "messages" in request):
            raise PlaygroundError(f"A conversation must hold a list of messages, such as [{_EXAMPLE}].")
        return prompt
    if "system" in request:
        if any(message["role"] == "system" for message in conversation.messages):
            raise PlaygroundError('The conversation already has a system message. Leave out that one, or "system".')
        system = _checked_message({"role": "system", "content": request["system"]}, '"system"')
        conversation = replace(conversation, messages=(system, *conversation.messages))
    for key, value in zip(_HOW_IT_ENDS, (not conversation.continues_reply, conversation.continues_reply), strict=True):
        if request.get(key, value) != value:
            raise PlaygroundError(f'"{key}" cannot be {json.dumps(not value)} here. {_ENDING}')
    return replace(conversation, unused=tuple(key for key in request if key in _REPLY_KEYS))


def _as_mapping(message: Any) -> Any:
    """OpenAI's client returns a message as a pydantic object."""
    return message.model_dump() if hasattr(message, "model_dump") else message


def _checked_message(given: object, what: str) -> dict[str, Any]:
    fields = _as_mapping(given)
    if not isinstance(fields, Mapping):
        raise PlaygroundError(f"{what} must be a dictionary such as {_EXAMPLE}, not {given!r:.60}.")
    message = _as_json({name: value for name, value in fields.items() if value is not None}, what)
    has = f"It has {', '.join(map(json.dumps, message)) or 'no keys':.100}."
    if not isinstance(role := message.get("role"), str) or not role.strip():
        raise PlaygroundError(f'{what} needs a "role", such as "system", "user" or "assistant". {has}')
    content = message.get("content", "" if "tool_calls" in message else None)
    if content is None:
        raise PlaygroundError(f'{what} needs text as its "content". {has}')
    parts = content if isinstance(content, list) else [{"text": content}]
    is_text = all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts)
    if not is_text or message.get("images") or message.get("audio"):
        raise PlaygroundError(f'{what} needs text as its "content". Images and sound cannot be read.')
    return message | {"role": usual if (usual := role.strip().lower()) in ROLES else role}


def _checked_options(options: object) -> dict[str, Any]:
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise PlaygroundError('Template options are a dictionary, such as {"enable_thinking": False}.')
    for name in ("messages", *_HOW_IT_ENDS):
        if name in options:
            raise PlaygroundError(f"{name} is not a template option. {_ENDING}")
    return _as_json(dict(options), "A template option")


def _as_json(value: dict[str, Any], what: str) -> dict[str, Any]:
    """A copy that holds only JSON's types, so that a template never gets hold of one of the caller's objects."""
    try:
        return dict(json.loads(json.dumps(value, ensure_ascii=False, allow_nan=False).encode()))
    except UnicodeEncodeError:
        raise PlaygroundError(f"{what} has a character that is not valid Unicode. Remove it.") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise PlaygroundError(f"{what} must hold only what JSON can: {error}.") from None


def parse_options(text: str) -> dict[str, Any]:
    """Template options as a user types them: `enable_thinking=false, style=short`, or a JSON object.

    A value is JSON if it can be, and otherwise text. "False" counts as false, since to a template any text is true.
    """
    if isinstance(document := _json_or_text(text), dict):
        return document
    options = {}
    for pair in filter(str.strip, re.split(r",(?=\s*\w+\s*=)", text)):
        name, equals, value = map(str.strip, pair.partition("="))
        if not equals or not name.isidentifier():
            raise PlaygroundError(f"A template option is NAME=VALUE, such as enable_thinking=false, not {pair!r:.60}.")
        options[name] = _json_or_text(value.lower() if value.lower() in ("true", "false") else value)
    return options


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
