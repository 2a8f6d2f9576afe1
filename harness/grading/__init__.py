"""The grade and the rewards, as pure functions of a history."""
