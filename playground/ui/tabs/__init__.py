"""The routes behind each tab of the page."""
