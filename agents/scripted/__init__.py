"""The agents that follow a script."""
