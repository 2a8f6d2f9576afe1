"""The typed client, where ``openenv push`` looks for it."""

from warroom.env_api.client import WarroomClient

__all__ = ["WarroomClient"]
