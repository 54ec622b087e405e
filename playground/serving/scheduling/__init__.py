"""Sharing one model between callers: whose forward pass goes next, batching, and the KV memory budget."""
