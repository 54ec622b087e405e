"""What the architectures are built from: their config, sizes, rotary embeddings, windows and layers."""
