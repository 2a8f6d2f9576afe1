"""The bookshop's front. It calls four services, and three of those calls have a defect."""

import json
import os
import socket
import threading
from functools import cache
from typing import Any, TextIO
from urllib.request import urlopen

from serving import Answer, serve

stock_lock = threading.Lock()


def price(book: str) -> int:
    # The first defect: there is no timeout.
    return json.load(urlopen(f"{os.environ['PRICES_URL']}/{book}"))["price"]


@cache
def stock_connection() -> TextIO:
    # The second defect: this connection is made once, and never again.
    return socket.create_connection((os.environ["STOCK_HOST"], 7000), timeout=1).makefile("rw")


def in_stock(book: str) -> bool:
    with stock_lock:
        print(book, file=stock_connection(), flush=True)
        return int(stock_connection().readline()) > 0


def ledger(path: str, order: Any = None) -> dict[str, Any]:
    url = f"{os.environ['LEDGER_URL']}{path}?token={os.environ['LEDGER_TOKEN']}"
    body = json.dumps(order).encode() if order else None
    try:
        return json.load(urlopen(url, body, timeout=1))
    except ConnectionError:
        # The third defect: the first try may have been booked, and nothing tells the ledger that this is the same.
        return json.load(urlopen(url, body, timeout=1))


def tips(book: str) -> list[str]:
    # This call is sound: it has a timeout, and the page does without it.
    try:
        return json.load(urlopen(f"{os.environ['TIPS_URL']}/{book}", timeout=0.6))["tips"]
    except OSError as error:
        print(f"warning: no reading tips: {error}")
        return []


def handle(path: str, body: Any) -> Answer:
    if path.startswith("/books/"):
        book = path.removeprefix("/books/")
        return 200, {"price": price(book), "in_stock": in_stock(book), "tips": tips(book)}
    if path.startswith("/orders"):
        return 201 if body else 200, ledger(path, body)
    return 404, {"error": "no such page"}


serve(handle)
