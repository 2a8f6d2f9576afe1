"""Balances, payments and refunds."""
