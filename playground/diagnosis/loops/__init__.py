"""Finding the bug in somebody else's decode loop: by watching its calls, or by replaying its saved logits."""
