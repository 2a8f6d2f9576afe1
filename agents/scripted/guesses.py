"""The diagnosis of an agent that has not looked: it blames whatever its fix changed."""

import re

from warroom.faults.shop import SHOP
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.observation import Observation

_IN_STATEMENT = {
    "role": r"ALTER ROLE (\w+)",
    "slot": r"drop_replication_slot\('(\w+)'",
    "transaction": r"PREPARED '([\w-]+)'",
    "table": r"\bON (\w+)",
    "key": r"LREM (\S+)",
}


def place_changed_by(line: str, before: Observation) -> str:
    """Returns the place that a console line changes, or an empty text if the line does not show that."""
    action, topology = SHOP.action_model.parse(line), SHOP.topology
    service = action.service
    match action.action_type:
        case ActionType.ROLLBACK_DEPLOYMENT:
            return f"release:{service}@{next(each.version for each in before.services_status if each.name == service)}"
        case ActionType.REVERT_CHANGE:
            return f"release:{service}@{action.version}"
        case ActionType.TUNE_CONFIG:
            return f"config:{service}/{action.key}"
        case ActionType.EDIT_FILE if key := re.match(r"\w+", action.old):
            owner = next(each.name for each in topology.services if each.config_path == action.path)
            return f"config:{owner}/{key[0]}"
        case ActionType.RESTART_SERVICE:
            return f"instance:{service}-1"
        case ActionType.REBALANCE_TRAFFIC:
            return f"instance:{service}-{action.instance.rpartition('-')[2]}"
        case ActionType.SCALE_SERVICE:
            return "traffic" if action.replicas > 1 else f"instance:{service}-2"
        case ActionType.FAILOVER_DATABASE:
            return f"instance:{topology.with_role('primary')}"
        case ActionType.REBUILD_REPLICA:
            return f"instance:{topology.with_role('standby')}"
        case ActionType.CLEAR_CACHE if action.prefix:
            return f"key:{action.prefix}"
        case ActionType.CLEAR_QUEUE:
            return f"key:{topology.queue_keys[0]}"
    for kind, pattern in _IN_STATEMENT.items():
        if named := re.search(pattern, line):
            return f"{kind}:{named[1]}"
    return ""
