"""The card provider's API, called with the key of whoever is on call."""

from typing import Any

import orjson

from warroom.harness.errors import Refused, StateRefused
from warroom.harness.language.columns import table
from warroom.harness.target import ActionContext, Result
from warroom.harness.targets.shop.handbook import FOLDER
from warroom.harness.targets.shop.stack import Stack
from warroom.services.provider.api import ONCALL

_CHANGES = ("/voids", "/refunds")
_ROUTES = f"it takes GET /statement, /charges, /deliveries and /rates, and POST {' and '.join(_CHANGES)}"
_ADVICE = f"{_ROUTES}; see {FOLDER}/provider.md"


def _render(rows: list[dict[str, Any]]) -> str:
    if not rows:
        return "The provider has no such rows."
    return table(tuple(rows[0]), (["" if value is None else value for value in row.values()] for row in rows))


async def call_provider(context: ActionContext[Stack], method: str, path: str, body: str = "") -> Result:
    changes = method == "POST"
    if changes and path not in _CHANGES:
        raise Refused(f"the provider does not let you {method} {path[:60]}; {_ADVICE}")
    if body and not changes:
        raise Refused("a GET has no body; put its filters in the path, as in /statement?kind=refund")
    if changes:
        await context.begin_change()
    status, content = await context.target.provider.call(ONCALL, method, path, body.encode())
    if status < 300:
        answer = orjson.loads(content)
        rows = answer if isinstance(answer, list) else [answer]
        return Result(_render(rows), changed=changes, data={"rows": rows})
    reason = orjson.loads(content)["error"] if content.startswith(b"{") else content.decode(errors="replace")
    if changes and status in (404, 409):
        raise StateRefused(f"the provider answered {status}: {reason}")
    raise Refused(f"the provider answered {status}: {reason}; {_ADVICE}")
