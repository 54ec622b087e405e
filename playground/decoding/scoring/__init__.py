"""How likely a model finds given continuations of a prompt."""
