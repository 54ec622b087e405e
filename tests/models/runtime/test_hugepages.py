from hypothesis import given
from hypothesis import strategies as st

from playground.models.runtime.hugepages import added

SPANS = st.sets(st.integers(0, 30)).map(sorted).map(lambda ends: list(zip(ends[::2], ends[1::2], strict=False)))


def addresses(spans):
    return [address for start, end in spans for address in range(start, end)]


@given(SPANS, SPANS)
def test_only_new_memory_is_moved(before, after):
    assert addresses(added(before, after)) == sorted(set(addresses(after)) - set(addresses(before)))
