"""The card provider: another company, with books of its own. It is no part of the shop, and has no releases."""
