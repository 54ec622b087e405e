"""Two models' greedy replies to a set of prompts."""
