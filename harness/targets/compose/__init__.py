"""A throwaway copy of a user's own compose application."""
