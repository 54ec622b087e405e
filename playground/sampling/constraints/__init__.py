"""Structured output: a JSON schema, regex, list of choices or Lark grammar, as a mask that llguidance computes."""
