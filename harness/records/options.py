"""The options of a reset."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from warroom.harness.errors import Refused

TOP_LEVEL = 4


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    task_id: str | None = Field(None, max_length=1000, description="From /tasks, or fault:NAME. Default: easy_0")
    seed: int | None = Field(None, ge=0, lt=2**63, description="Default: a random one")
    episode_id: str | None = Field(None, max_length=255)
    difficulty: Literal["easy", "medium", "hard"] | None = Field(None, description="With no task_id: that shell_ task")
    split: Literal["all", "train", "test"] = "all"
    rewards: Literal["score", "shaped", "final"] = "score"
    enable_oversight: bool = False
    enable_schema_drift: bool = False
    enable_curriculum: bool = False
    level: int | None = Field(
        None, ge=0, le=TOP_LEVEL, description="Play at this level of the curriculum, and stay there"
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Options":
        if unknown := [name for name in given if name not in cls.model_fields]:
            raise Refused(f"unknown option {unknown[0]!r}; choose from: {', '.join(cls.model_fields)}")
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise Refused.from_validation(error) from None
