"""Where a program listens: ``unix:PATH`` or ``HOST:PORT``."""

from pathlib import Path


def parse(address: str) -> Path | tuple[str, int]:
    if address.startswith("unix:"):
        return Path(address.removeprefix("unix:"))
    host, _, port = address.rpartition(":")
    return host, int(port)


def for_postgres(address: str) -> tuple[str, int]:
    """Returns a host and a port. Postgres names a socket by its folder, and by the port that ends its name."""
    place = parse(address)
    return (str(place.parent), int(place.suffix[1:])) if isinstance(place, Path) else place
