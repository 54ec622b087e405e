"""What the page shows for a lesson that is written as a Markdown file."""
