"""A model that is an object in Python: a function, a PyTorch module or a transformers model."""
