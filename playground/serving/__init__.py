"""The server: Gradio, routes, limits, and who goes first."""
