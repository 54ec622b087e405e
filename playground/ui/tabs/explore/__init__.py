"""The Explore tab. The page owns the run; these routes answer questions about one position in it."""
