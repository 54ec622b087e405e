"""Every token that a watched session was fed, as a tree: beams and rewinds are its branches."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from playground.diagnosis.loops.digests import Digests
from playground.models.runtime.session import Array

#: Older tokens are forgotten. Each takes about 1 kB.
MAX_TOKENS = 200_000
#: Logits are kept for this many sequences, or for the last two calls if they have more.
_MAX_SCORED = 32
#: How many of the newest tokens are searched for a past that has no exact match.
_MAX_SEARCHED = 4_096


@dataclass(frozen=True, eq=False)
class LogitRows:
    """The rows of one call's logits that a loop might read for one sequence."""

    call: int
    #: At the last real token. None if the graph returned only the padding's.
    right: Array | None
    #: By the pitfall that reads them.
    wrong: dict[str, Array]


class FedToken:
    """A column of one sequence's cache. Its ancestors are the columns before it."""

    __slots__ = ("_jump", "call", "digest", "id", "is_continued", "length", "logits", "padding", "parent", "position")

    def __init__(self, parent: "FedToken | None", token: int | None, call: int, length: int = 1) -> None:
        """A token of None stands for `length` columns of a past that no watched call returned."""
        self.parent, self.id, self.call = parent, token, call
        self.length: int = parent.length + 1 if parent else length
        #: Bit i is set if column i was masked out when it was fed.
        self.padding: int = parent.padding if parent else 0
        #: The position id of the last real token up to here, if one is known.
        self.position: int | None = parent.position if parent else None
        self.digest = b""
        self.logits: LogitRows | None = None
        self.is_continued = False
        # Skew-binary jump pointers, with which `ancestor` takes logarithmic time.
        self._jump: FedToken | None = parent
        far = parent._jump if parent else None
        if parent and far and far._jump and parent.length - far.length == far.length - far._jump.length:
            self._jump = far._jump

    @property
    def is_real(self) -> bool:
        return not self.padding >> (self.length - 1) & 1

    @property
    def real_count(self) -> int:
        return self.length - self.padding.bit_count()

    def ancestor(self, length: int) -> "FedToken | None":
        token: FedToken | None = self
        while token and token.length > length:
            token = token._jump if token._jump and token._jump.length >= length else token.parent
        return token

    def lineage(self) -> Iterator["FedToken"]:
        token: FedToken | None = self
        while token:
            yield token
            token = token.parent

    def text(self) -> list[int | None]:
        """The ids of the real tokens, from the first."""
        return [token.id for token in self.lineage() if token.is_real][::-1]


class CallHistory:
    def __init__(self) -> None:
        self._by_digest: OrderedDict[tuple[int, bytes], FedToken] = OrderedDict()
        self._scored: deque[FedToken] = deque()

    def add(self, token: FedToken, digests: Digests) -> None:
        token.digest = digests.tobytes()
        key = token.length, token.digest
        self._by_digest[key] = token
        self._by_digest.move_to_end(key)
        if len(self._by_digest) > MAX_TOKENS:
            self._by_digest.popitem(last=False)

    def find(self, length: int, digests: Digests) -> FedToken | None:
        return self._by_digest.get((length, digests.tobytes()))

    def recent(self, length: int) -> Iterator[FedToken]:
        newest = islice(reversed(self._by_digest.values()), _MAX_SEARCHED)
        return (token for token in newest if token.length == length)

    def keep_logits(self, token: FedToken, logits: LogitRows) -> None:
        token.logits = logits
        self._scored.append(token)
        while len(self._scored) > _MAX_SCORED and self._scored[0].call < logits.call - 1:
            self._scored.popleft().logits = None
