"""What a seed draws of a healthy stack, so that no constant repairs an incident."""
