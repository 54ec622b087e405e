"""Finding bugs: `doctor`, `watch`, `check_prompt` and `compare`."""
