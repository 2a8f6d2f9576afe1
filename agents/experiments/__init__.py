"""``warroom chaos``: experiments on a copy of a user's own application, their verdicts and their report."""
