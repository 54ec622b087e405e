"""What the Pitfalls tab teaches: the basics, and real bugs."""
