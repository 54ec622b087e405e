"""The views of the Explore tab, and its exports."""
