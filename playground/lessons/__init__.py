"""What the Learn tab teaches: the basics, and real bugs."""
