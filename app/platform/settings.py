"""Every setting, read from `LEADLIFT_*` environment variables."""

from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import platformdirs
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

MB = 1024**2
GB = 1024**3


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="LEADLIFT_", env_ignore_empty=True, hide_input_in_errors=True
    )

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("leadlift"))
    database_url: SecretStr | None = None
    storage_url: str | None = None
    storage_cache_bytes: PositiveInt = 10 * GB
    api_key: SecretStr | None = None
    secret_key: SecretStr | None = Field(default=None, min_length=32)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    public_url: str | None = Field(default=None, pattern=r"^https?://[^/?#\s]+(/[^/?#\s]+)*/*$")
    crm_origins: str = ""  # Comma-separated. If set, CRM calls go to these and nowhere else.
    alert_origins: str = ""  # Comma-separated. Alerts are sent to these and nowhere else.
    sql_hosts: str = ""  # Comma-separated host:port. Connections reach no other database.

    score_log_days: float = Field(default=730, ge=0, le=36_500)  # 0 switches the log off.

    worker_concurrency: PositiveInt = 2
    helpers: PositiveInt = 2
    takeover_seconds: NonNegativeFloat = 10
    drain_seconds: NonNegativeFloat = 25
    client_timeout_seconds: PositiveFloat = 75  # Longer than a load balancer's usual 60 s.
    database_timeout_seconds: PositiveFloat = 10
    storage_timeout_seconds: PositiveFloat = 30
    sql_timeout_seconds: float = Field(default=600, ge=0.001, le=86_400)

    max_upload_bytes: PositiveInt = 2 * GB
    max_unpacked_bytes: PositiveInt = 8 * GB
    max_unpacking_memory: PositiveInt = 2 * GB
    max_combining_memory: PositiveInt = 4 * GB
    max_rows: PositiveInt = 50_000_000
    max_columns: PositiveInt = 2_000
    max_terms: PositiveInt = 2_000
    max_batch_leads: PositiveInt = 10_000
    max_json_bytes: PositiveInt = 64 * MB
    max_json_memory: PositiveInt = 4 * GB
    max_json_depth: PositiveInt = 32
    max_queued_jobs: PositiveInt = 1_000
    max_connections: PositiveInt = 4_000

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().resolve()

    @field_validator("public_url")
    @classmethod
    def _has_a_valid_port(cls, url: str | None) -> str | None:
        if url and urlsplit(url).port == 0:  # Reading any other invalid port raises.
            raise ValueError("Port 0 cannot be reached")
        return url
