"""The mutation benchmark of the doctor: correct samplers, small mechanical edits to them, and a brute-force judge."""
