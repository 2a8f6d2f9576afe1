"""The actions that operate the shop."""
