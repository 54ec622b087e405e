"""Choosing the inputs to send to a sampler, and collecting its answers."""
