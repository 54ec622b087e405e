"""What the page keeps between requests, bounded in bytes. Anything evicted is computed again."""
