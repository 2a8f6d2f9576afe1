from pydantic import Field

from warroom.services.common.provider import ProviderSettings


class WorkerConfig(ProviderSettings):
    db_password: str = Field("worker-c85d17", max_length=100)
    batch_size: int = Field(100, ge=1, le=200)
    webhook_secret: str = Field("whsec_8d03b5f1", min_length=1, max_length=100)
    webhook_batch_size: int = Field(200, ge=1, le=500)
