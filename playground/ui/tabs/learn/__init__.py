"""The Learn tab: a teacher's own lessons, the basics and the pitfalls."""
