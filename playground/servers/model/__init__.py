"""A server as a model: its tokens, its chat template and its candidates, in the forms that a local model has."""
