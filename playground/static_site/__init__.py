"""The page as a static site: writing it, and in `browser`, what runs in each visitor's own Python."""
