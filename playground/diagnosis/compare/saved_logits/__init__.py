"""A file of logits as one side: which tokens its rows belong to, and which loop bug would give them."""
