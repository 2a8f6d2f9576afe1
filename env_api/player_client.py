#!/usr/bin/env python3
"""Usage: warroom-play ['CONSOLE LINE']

With a line, such as 'logs db', it takes one step and prints the result. With none it prints the rules, the page and
the last result, which costs no step. WARROOM_URL names the server, and WARROOM_PLAYER_TOKEN the episode.
"""

# This file needs only Python's own library, so that it can be copied to where Warroom's source must not be.
import http.client
import json
import os
import sys
import urllib.error
import urllib.request
from typing import Any, NoReturn

DEADLINE_S = 600


def _fail(why: str, status: int) -> NoReturn:
    print(f"warroom-play: {why}", file=sys.stderr)
    sys.exit(status)


def _setting(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not (value and value.isascii() and value.isprintable()):
        _fail(f"{name} must be set, to printable ASCII", 2)
    return value


def _call(path: str, body: object = None) -> Any:
    url, token = _setting("WARROOM_URL").rstrip("/"), _setting("WARROOM_PLAYER_TOKEN")
    if not url.startswith(("http://", "https://")):
        _fail("WARROOM_URL must start with http:// or https://", 2)
    try:
        request = urllib.request.Request(url + path, json.dumps(body).encode() if body else None)
        request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(request, timeout=DEADLINE_S) as answer:
            return json.load(answer)
    except urllib.error.HTTPError as error:
        _fail(f"the server answered {error.code}: {error.read(500).decode(errors='replace')}", 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        _fail(f"no answer from {url}: {error}", 1)


def main() -> None:
    words = sys.argv[1:]
    if words in (["-h"], ["--help"]):
        print(__doc__)
    elif not words:
        page = _call("/play")
        print(page["rules"], page["text"], sep="\n\n")
    elif len(words) > 1 and any(word.split() != [word] for word in words):
        _fail("the shell has taken your quotes away, so no step was used; put the whole line in one argument", 2)
    else:
        print(_call("/play/step", {"action": " ".join(words)})["text"])


if __name__ == "__main__":
    main()
