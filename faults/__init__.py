"""What can break, the tasks that draw on it, and the applications that offer both."""
