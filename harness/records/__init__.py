"""What is stored and shown of an episode. These modules hold data, and know no target."""
