"""The scripted and model agents, with their evaluation and training, and the conformance suite."""
