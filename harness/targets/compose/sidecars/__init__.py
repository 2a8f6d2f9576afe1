"""Programs that run in containers beside the application. They use only the standard library."""
