"""Talks to a language model's server, and reads its replies."""
