"""The checks that every fault and task must pass."""
