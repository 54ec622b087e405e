"""The bytes of each token, stored in a saved run whose model is on a server.

Ids alone are not enough: they may be made up, or the server may be running another model when the run is opened.
"""

from typing import Any

from playground.decoding.formats.run_file import SavedRun, SavedSampler
from playground.errors import PlaygroundError
from playground.models import Model
from playground.models.tokenization.labels import piece_label
from playground.sampling import Settings
from playground.servers.model.codecs import CollectedTokenizer


def with_pieces(run: SavedRun, model: Model) -> SavedRun:
    """The run as it is to be saved."""
    if not model.is_remote:
        return run
    check_pieces(run, model)
    return run.model_copy(update={"pieces": {token: model.tokenizer.piece(token).hex() for token in _tokens(run)}})


def check_pieces(run: SavedRun, model: Model) -> None:
    """Refuse a run whose ids would show as other tokens than it was made of."""
    if isinstance(model.tokenizer, CollectedTokenizer):
        model.tokenizer.decode(_tokens(run))  # It refuses an id that it never gave out.
    for token, spelt in (run.pieces or {}).items():
        if (piece := bytes.fromhex(spelt)) != model.tokenizer.piece(token):
            raise PlaygroundError(
                f"That run was made with another vocabulary: its token {token} is “{piece_label(piece)}”, and in "
                f"{run.model} it is now “{model.tokenizer.label(token)}”. Open it with the model that wrote it."
            )


def renumbered(run: SavedRun, model: Model) -> SavedRun:
    """For a server that gives no ids: the same tokens, under the ids that they have here."""
    tokenizer = model.tokenizer
    if not isinstance(tokenizer, CollectedTokenizer):
        return run
    pieces = run.pieces or {}
    if not all(pieces.get(token) for token in _tokens(run)):
        raise PlaygroundError(f"That run does not hold its tokens' text, and {run.model} gives no ids to find it by.")
    new = {token: tokenizer.id_of(bytes.fromhex(pieces[token])) for token in _tokens(run)}

    def sampler(saved: SavedSampler) -> SavedSampler:
        biases: dict[Any, Any] = saved.settings.get("logit_bias") or {}
        moved = {str(new[int(token)]): bias for token, bias in biases.items()}
        return saved.model_copy(update={"settings": saved.settings | {"logit_bias": moved}}) if moved else saved

    changes = {
        "nodes": [node.model_copy(update={"id": new[node.id]}) for node in run.nodes],
        "sampler": sampler(run.sampler),
        "samplers": list(map(sampler, run.samplers)),
        "pieces": {token: pieces[old] for old, token in new.items()},
        "vocab_size": model.vocab_size,
    }
    return run.model_copy(update=changes)


def _tokens(run: SavedRun) -> set[int]:
    biased = (
        token for saved in (run.sampler, *run.samplers) for token in Settings.from_dict(saved.settings).logit_bias
    )
    return {*(node.id for node in run.nodes), *biased}
