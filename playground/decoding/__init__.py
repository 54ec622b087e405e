"""From logits to text: generation strategies, runs and the prefix cache."""
