"""The actions that work alike on every target."""
