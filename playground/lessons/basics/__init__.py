"""Lessons that are written as Markdown files: the basics, and a teacher's own."""
