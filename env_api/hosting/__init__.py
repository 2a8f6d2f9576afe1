"""What a server holds between requests: its sessions and its standing stack."""
