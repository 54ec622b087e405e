"""A set of prompts: reading its file, checking replies against `expect`, and `sweep`."""
