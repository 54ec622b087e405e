"""Naming the bug in somebody else's decode loop: from its calls, from its saved logits, or from its prompt's ids."""
