"""What a correct sampler, or one with some known bugs, would answer."""
