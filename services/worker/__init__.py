"""Settlement, payouts, webhooks and scheduled jobs."""
