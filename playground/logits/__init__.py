"""Reading logits from files and responses, and `explain`."""
