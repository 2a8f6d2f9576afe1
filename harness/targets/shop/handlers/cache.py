"""Redis commands. Each is tried with read-only rights first: what those allow is a look, not a change."""

import re
from typing import Any

from redis import RedisError
from redis.exceptions import NoPermissionError, ResponseError

from warroom.harness.errors import Refused, StateRefused
from warroom.harness.language.columns import shortened
from warroom.harness.language.words import redis_words
from warroom.harness.target import ActionContext, Result
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import QUEUE_KEY

MAX_ITEMS = 100
MAX_ITEM_CHARS = 300
_WRONG_FORM = re.compile("wrong number of arguments|syntax error|is not a", re.IGNORECASE)


def _render(reply: Any) -> str:
    if isinstance(reply, list):
        lines = [shortened(_render(each), MAX_ITEM_CHARS) for each in reply[:MAX_ITEMS]]
        if len(reply) > len(lines):
            lines.append(f"(cut here: {len(reply)} in all)")
        return "\n".join(lines) or "(empty)"
    if reply is None:
        return "(nil)"
    return reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply)


async def _redis(stack: Stack, *command: Any) -> Any:
    try:
        return await stack.redis(*command, user="operator")
    except NoPermissionError as error:
        raise Refused(
            f"Redis: {error}. Its settings, such as maxmemory, replicaof and user, are changed by: "
            "set cache KEY VALUE. To restart it: restart cache"
        ) from None
    except RedisError as error:
        if isinstance(error, ResponseError) and _WRONG_FORM.search(str(error)):
            raise Refused(f"Redis: {error}") from None
        raise StateRefused(f"Redis: {error}") from None


async def run_redis(context: ActionContext[Stack], command: str) -> Result:
    words = redis_words(command)
    # These would change the session itself, and need no rights.
    if not words or not words[0].isidentifier() or words[0].lower() in ("auth", "hello", "reset", "quit"):
        raise Refused("that is not a Redis command that you can run; try INFO, SCAN 0 or LLEN KEY")
    try:
        return Result(_render(await context.target.redis(*words, user="reader")))
    except NoPermissionError:
        pass
    except RedisError as error:
        raise Refused(f"Redis: {error}") from None
    await context.begin_change()
    return Result(_render(await _redis(context.target, *words)), changed=True)


async def clear_cache(context: ActionContext[Stack], prefix: str = "") -> Result:
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", prefix.removesuffix("*")) + "*"
    keys = await _redis(context.target, "KEYS", pattern)
    for start in range(0, len(keys), 1000):
        await _redis(context.target, "DEL", *keys[start : start + 1000])
    return Result(f"Deleted {len(keys)} keys.", changed=True)


async def clear_queue(context: ActionContext[Stack]) -> Result:
    depth = await _redis(context.target, "LLEN", QUEUE_KEY)
    await _redis(context.target, "DEL", QUEUE_KEY)
    return Result(f"Deleted {depth} messages.", changed=True)
