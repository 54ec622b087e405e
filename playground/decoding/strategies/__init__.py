"""The decoding strategies: sampling, beam search and contrastive search."""
