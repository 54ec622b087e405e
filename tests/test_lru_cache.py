import pytest

from playground.lru_cache import LRUCache


def test_the_entry_unused_for_longest_goes_first():
    cache = LRUCache(10)
    cache.put("a", 1, 4)
    cache.put("b", 2, 4)
    cache.get("a")
    cache.put("c", 3, 4)
    cache.put("too large", 4, 11)
    assert (dict(cache.items()), cache.nbytes) == ({"a": 1, "c": 3}, 8)


def test_listing_the_entries_does_not_count_as_using_them():
    cache = LRUCache(8)
    cache.put("a", 1, 4)
    cache.put("b", 2, 4)
    cache.get("a")
    assert cache.items() == [("a", 1), ("b", 2)]
    cache.put("c", 3, 4)
    assert cache.items() == [("a", 1), ("c", 3)]


def test_a_caller_who_must_not_wait_is_stopped_only_on_a_miss():
    def refuse():
        raise TimeoutError

    cache = LRUCache(10)
    with pytest.raises(TimeoutError):
        cache.get_or_compute("key", lambda: "first", len, refuse)
    assert cache.get_or_compute("key", lambda: "second", len) == "second"
    assert cache.get_or_compute("key", lambda: "third", len, refuse) == "second"


def test_an_error_is_not_cached():
    cache = LRUCache(10)
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute("key", lambda: 1 / 0, len)
    assert cache.get_or_compute("key", lambda: "value", len) == "value"
