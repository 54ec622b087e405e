"""What the loader found wrong with a graph, or worked round. These sentences travel with every result."""

from playground.models.runtime.decoder import Capabilities

_CACHE_FAULTS = {
    "differs": (
        "The graph's KV cache is wrong: it gives other logits than a pass over the whole text. It is switched off "
        "here, but a decode loop that uses it will go wrong. Export the model again."
    ),
    "fails": (
        "The graph's KV cache failed to run in a trial, so it is switched off here and every step runs the whole text."
    ),
}
IGNORES_CONTEXT = (
    "The graph's logits do not depend on earlier tokens, as it is fed here: each token is read by itself. "
    "A language model's would, so do not trust them. Check its attention mask and the axes of its token ids."
)
DYNAMIC_QUANTISATION = (
    "The graph uses dynamic quantisation: it rounds activations by the largest in each forward pass, so a token's "
    "logits depend on which tokens are run with it, and differ with and without a KV cache."
)
_SOFTMAX = (
    "The graph ends in a softmax: it outputs probabilities, so apply no other softmax to them. "
    "The logits shown here are their logarithms."
)
_LOG_SOFTMAX = (
    "The graph ends in a log-softmax: it outputs log-probabilities, which are shown here as its logits. "
    "A repetition penalty acts differently on them."
)


def cache_warning(capabilities: Capabilities) -> str | None:
    return _CACHE_FAULTS[capabilities.cache_fault] if capabilities.cache_fault else None


def graph_warnings(capabilities: Capabilities) -> tuple[str, ...]:
    found = (
        capabilities.ignores_context and IGNORES_CONTEXT,
        cache_warning(capabilities),
        capabilities.gives_probs and _SOFTMAX,
        capabilities.gives_logprobs and _LOG_SOFTMAX,
        capabilities.quantises_dynamically and DYNAMIC_QUANTISATION,
    )
    return tuple(warning for warning in found if warning)
