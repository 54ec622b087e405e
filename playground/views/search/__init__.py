"""The views of beam search and contrastive search."""
