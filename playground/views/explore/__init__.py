"""The views of the Explore tab."""
