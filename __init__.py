"""`openenv push` needs this file beside `client.py`. The package itself is in `package/`."""
