"""The adversary that learns: it tells incidents by their free observation, and replays what won in like cases."""
