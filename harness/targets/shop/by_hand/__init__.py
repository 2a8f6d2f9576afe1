"""What people do to a stack with their own tools, told as the actions that it amounts to."""
