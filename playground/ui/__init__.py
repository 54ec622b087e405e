"""Each tab's handlers."""
