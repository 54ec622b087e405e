"""Reading a checkpoint's weights, merging a LoRA adapter into them, and quantising them."""
