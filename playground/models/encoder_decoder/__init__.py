"""Translation and speech models. Bound to a source, each is an ordinary decoder."""
