"""Finding bugs: the pitfalls, the doctor, logits files and comparisons."""
