"""A model that runs on a server. It is asked for the raw distribution at each position, and sampled here."""

import copy
import hashlib
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from playground.convert.names import Progress
from playground.errors import PlaygroundError
from playground.lru_cache import LRUCache
from playground.models.catalogue import CatalogueEntry
from playground.models.model import Model, ModelContext, ModelOutput
from playground.models.runtime.decoder import Capabilities
from playground.models.runtime.session import Array
from playground.models.tokenization.tokenizer import Tokenizer
from playground.models.tokenization.tokenizer_files import load_tokenizer
from playground.sampling.distribution import Distribution
from playground.servers.discovery import connect
from playground.servers.llama_server import LlamaServer
from playground.servers.openai import Vllm
from playground.servers.plans import describe, encodes_alike, end_ids, plan_for, repo_of
from playground.servers.readers import Listing, ListingReader, TextReader, llama_reader
from playground.servers.server import Server
from playground.servers.tokens import CollectedTokenizer

#: The memory for answers that are kept, so that no position is asked for twice.
KEPT_BYTES = 256 * 2**20
#: The memory for what each visitor has asked about and typed. Those who came longest ago are forgotten first.
VISITORS_BYTES = 256 * 2**20


class ServerModel(Model):
    """Every server gives `distribution`. What needs each token's value, as `logits` does, refuses a top list."""

    def __init__(self, entry: CatalogueEntry, server: Server, given: Tokenizer | None) -> None:
        plan = plan_for(server, given)
        tokenizer, info = plan.tokenizer, describe(server, plan, entry.context_length or plan.context_length)
        capabilities = Capabilities(plan.width or tokenizer.size, gives_logprobs=True)
        eos_ids = entry.eos_ids or plan.eos_ids or end_ids(tokenizer)
        super().__init__(entry.name, tokenizer, info, capabilities, eos_ids, tokenizer.bos_id)
        self.server, self._read = server, plan.read or TextReader(server, tokenizer, eos_ids)
        self.has_key, self.identity = server.client.address.has_key, repr(server.weights_in(server.listing))
        #: `eos_ids` change whenever the server is seen to end, or not end, a text at a token.
        self._learns_ends = not entry.eos_ids
        self._kept: LRUCache[Listing] = LRUCache(KEPT_BYTES)
        self._visitors: LRUCache[Self] = LRUCache(VISITORS_BYTES)
        self._new_visitor = threading.Lock()
        #: The keys of the positions that this copy has asked for. None if it is the model itself.
        self._asked: set[bytes] | None = None
        #: Keeps the answers apart where the same ids mean other tokens to each visitor.
        self._salt = b""

    def for_visitor(self, visitor: str | None) -> Self:
        """Each name gets the same copy every time, and None gets a new one. The server and its budget are shared."""
        self.server.client.is_for_visitors = True
        if visitor is None:
            return self._private_copy()
        with self._new_visitor:
            model = self._visitors.get(visitor) or self._private_copy()
            tokens = model.tokenizer.codec.nbytes if isinstance(model.tokenizer, CollectedTokenizer) else 0
            self._visitors.put(visitor, model, 20_000 + tokens + 100 * len(model._asked or ()))
            return model

    def with_tokenizer(self, tokenizer: Tokenizer) -> Model:
        return ServerModel(CatalogueEntry(self.name), self.server, tokenizer)

    def knows(self, ids: Sequence[int] | NDArray[np.int64]) -> bool:
        key = self._key(ids)
        return key in self._kept and (self._asked is None or key in self._asked)

    def check_unchanged(self, will_wait: Callable[[], None] = lambda: None) -> None:
        will_wait()
        self.server.check_unchanged()

    def limit_requests(self, most: int) -> None:
        client = self.server.client
        client.max_requests, client.requests = most, 0

    @property
    def requests_left(self) -> int | None:
        """None if there is no limit."""
        client = self.server.client
        return None if client.max_requests is None else client.max_requests - client.requests

    def require_budget(self, ids: Sequence[int], first: int = 1) -> None:
        if self.requests_left is not None and self.can("continuing"):  # A chat API lists a whole reply.
            tokens = np.asarray(ids, dtype=np.int64)
            self.server.client.require_budget(sum(not self.knows(tokens[:end]) for end in range(first, len(ids) + 1)))

    def distribution(self, ids: Sequence[int]) -> Distribution:
        """The server's log-probabilities for the token after `ids`."""
        return self._answer(ids, self._read)

    def top_list(self, ids: Sequence[int], count: int) -> Distribution | None:
        # A list that turns out too short costs a second request, which a budget may not allow.
        is_worth_it = count < self.vocab_size and self.requests_left is None and not self.knows(ids)
        if not (is_worth_it and isinstance(self.server, LlamaServer)):
            return None
        return self._answer(ids, llama_reader(self.server, self.vocab_size, count), b"top %d" % count)

    def _answer(self, ids: Sequence[int], read: ListingReader, kind: bytes = b"") -> Distribution:
        key = self._key(tokens := self._one_text(ids)[0].tolist()) + kind
        listing = self._kept.get(key) or read(tokens, self.tokenizer)
        try:
            found = _distribution(listing, self.vocab_size)
        except PlaygroundError as error:
            raise self.server.client.error(f"gave numbers that cannot be used. {error}", 200) from None
        if not self.can("token_ids"):
            found.history_caveat = "the server does not show how it splits the prompt"
        self._kept.put(key, listing, listing.nbytes)
        if self._asked is not None:
            self._asked.add(key)
        if listing.ends and self._learns_ends:
            is_end = dict.fromkeys(self.eos_ids, True) | dict(listing.ends)
            self.eos_ids = tuple(token for token in is_end if is_end[token])
        return found

    def start(self) -> "ServerContext":
        self.require("whole_vocabulary")
        return ServerContext(self)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.info.runtime}>"

    def _private_copy(self) -> Self:
        model = copy.copy(self)
        model._asked = set()
        if isinstance(self.tokenizer, CollectedTokenizer):
            model.tokenizer, model._salt = self.tokenizer.emptied(), secrets.token_bytes(16)
            model.eos_ids = tuple(filter(model.tokenizer.is_special, self.eos_ids))
        return model

    def _key(self, ids: Sequence[int] | NDArray[np.int64]) -> bytes:
        return hashlib.blake2b(np.asarray(ids, dtype=np.int64).tobytes(), digest_size=16, salt=self._salt).digest()


def open_server(entry: CatalogueEntry, own: Tokenizer | None, progress: Progress) -> ServerModel:
    progress("Asking the server what it runs", None)
    server = connect(str(entry.url), entry.api_key_env)
    given = own or (load_tokenizer(entry.tokenizer) if entry.tokenizer else None)
    if isinstance(server, Vllm) and given is None and (repo := repo_of(server.listing)):
        progress(f"Fetching the tokenizer of {repo}", None)
        with suppress(PlaygroundError):  # The model's own notes then say that the ids are made up.
            found = load_tokenizer(repo)
            given = found if encodes_alike(found, server.tokenize) else None
    progress("Waiting for the server's first answer", None)
    return ServerModel(entry, server, given)


def _distribution(listing: Listing, size: int) -> Distribution:
    if listing.logprobs is None:
        found = Distribution.from_listed_logits([0.0], np.asarray(listing.ids), size)
    else:
        found = Distribution.from_logprobs(
            listing.logprobs, listing.ids, size, top=listing.ranked, rounding=listing.rounding
        )
    found.caveat, found.guessed = listing.caveat, dict(listing.guessed)
    return found


class ServerContext(ModelContext):
    """The server keeps the KV cache. Each row of logits takes one request."""

    def __init__(self, model: ServerModel) -> None:
        super().__init__(model.vocab_size, model.context_length, model.require)
        self._model = model

    def _read(self, ids: Array, all_logits: bool, hidden: bool, **_: Any) -> ModelOutput:
        ends = range(self.length + 1 if all_logits else ids.shape[1], ids.shape[1] + 1)
        for row in ids:
            self._model.require_budget(row, ends.start)
        logits = [[self._model.distribution(row[:end]).logits for end in ends] for row in ids]
        return ModelOutput(np.array(logits, np.float32))
