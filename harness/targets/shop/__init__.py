"""The shop: Warroom's own payments stack, as a target."""
