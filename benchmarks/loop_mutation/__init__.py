"""The mutation benchmark of `watch`: right decode loops, small mechanical edits to them, and a judge of its own."""
