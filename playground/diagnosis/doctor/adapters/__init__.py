"""The ways to reach a sampler under test: as a Python function, or as a program that speaks the protocol."""
