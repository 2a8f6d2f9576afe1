"""Books orders in a file, one reference a line."""

import os
import threading
from pathlib import Path
from typing import Any

from serving import Answer, serve

ORDERS = Path(os.environ["LEDGER_FILE"])
ORDERS.touch()
lock = threading.Lock()


def handle(path: str, order: Any) -> Answer:
    route, _, token = path.partition("?token=")
    if token != os.environ["LEDGER_TOKEN"]:
        return 403, {"error": "wrong token"}
    with lock:
        references = ORDERS.read_text().splitlines()
        if order is None:
            return 200, {"reference": references[int(route.rpartition("/")[2])]}
        with ORDERS.open("a") as file:
            file.write(order["reference"] + "\n")
        return 201, {"number": len(references)}


serve(handle)
