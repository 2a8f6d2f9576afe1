"""The systems that Warroom can run and break."""
