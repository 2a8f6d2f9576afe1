"""Generated incidents, for the ``expert`` task: defects validated offline, and the releases that hide them."""
