"""The built-in stages of the sampler, and the sentences that explain what each did to a token."""
