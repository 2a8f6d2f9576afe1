"""Warroom breaks a real payments stack, lets an agent or an engineer repair it, and scores what customers got."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from warroom.agents.agent import AgentError as AgentError
    from warroom.env_api.client import WarroomClient as WarroomClient
    from warroom.env_api.library import AsyncEnv as AsyncEnv
    from warroom.env_api.library import Env as Env
    from warroom.env_api.library import make_async_env as make_async_env
    from warroom.env_api.library import make_env as make_env
    from warroom.faults.desk import Desk as Desk
    from warroom.faults.families import Family as Family
    from warroom.faults.fault import Fault as Fault
    from warroom.harness.errors import Diverged as Diverged
    from warroom.harness.errors import Full as Full
    from warroom.harness.errors import HarnessError as HarnessError
    from warroom.harness.errors import Refused as Refused
    from warroom.harness.errors import WrongMoment as WrongMoment
    from warroom.harness.language.declarations import ActionType as ActionType
    from warroom.harness.records.history import History as History
    from warroom.harness.records.observation import Grade as Grade
    from warroom.harness.records.observation import Observation as Observation
    from warroom.harness.records.observation import Reward as Reward
    from warroom.harness.targets.shop.layout import ServiceName as ServiceName
    from warroom.harness.targets.shop.stack import Stack as Stack
    from warroom.harness.targets.shop.topology import Action as Action

# Loaded on first use: the services and ``warroom --help`` import this package too, and need none of it.
_HOMES = {
    "Action": "harness.targets.shop.topology",
    "ActionType": "harness.language.declarations",
    "AgentError": "agents.agent",
    "AsyncEnv": "env_api.library",
    "Desk": "faults.desk",
    "Diverged": "harness.errors",
    "Env": "env_api.library",
    "Family": "faults.families",
    "Fault": "faults.fault",
    "Full": "harness.errors",
    "Grade": "harness.records.observation",
    "HarnessError": "harness.errors",
    "History": "harness.records.history",
    "Observation": "harness.records.observation",
    "Refused": "harness.errors",
    "Reward": "harness.records.observation",
    "ServiceName": "harness.targets.shop.layout",
    "Stack": "harness.targets.shop.stack",
    "WarroomClient": "env_api.client",
    "WrongMoment": "harness.errors",
    "make_async_env": "env_api.library",
    "make_env": "env_api.library",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'warroom' has no attribute {name!r}")
    return getattr(import_module(f"warroom.{_HOMES[name]}"), name)
