"""Settings, read from `GATEWAY_*` variables or from files in `GATEWAY_SECRETS_DIR`."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from gateway.core.errors import SetupError

Names = Annotated[tuple[str, ...], NoDecode]


class Settings(BaseSettings):
    """Everything that differs between installations; `docs/configuration.md` describes each."""

    model_config = SettingsConfigDict(env_prefix="GATEWAY_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".local/share/hyde-gateway")

    url: str | None = None
    api_key: SecretStr | None = None

    database_url: SecretStr | None = None
    migration_url: SecretStr | None = None
    standby_url: SecretStr | None = None
    database_connections: int = Field(default=8, ge=2)
    prepared_statements: bool = True

    generator_url: Names = ()
    generator_model: str | None = None
    generator_digest: str | None = None
    generator_api_key: SecretStr | None = None
    generator_deadline: float = Field(default=5.0, gt=0)
    generator_concurrency: int = Field(default=16, ge=1)

    embedder_url: str | None = None
    embedder_api_key: SecretStr | None = None

    oidc_issuer: str | None = None
    oidc_audience: str | None = None
    oidc_jwks_url: str | None = None
    oidc_user_claim: str = "sub"
    oidc_groups_claim: str = "groups"
    oidc_roles: dict[str, tuple[str, ...]] = {}
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    public_url: str | None = None

    allowed_hosts: Names = ()
    ca_file: Path | None = None

    models_dir: Path | None = None
    offline: bool = False
    hub_url: str = "https://huggingface.co"
    conda_channel: str = "conda-forge"

    keys_dir: Path | None = None
    checkpoints_dir: Path | None = None
    verify_interval: float = Field(default=3600.0, gt=0)

    tls_cert: Path | None = None
    tls_key: Path | None = None
    rate_limit: int | None = Field(default=None, ge=1)
    threads: int = Field(default=4, ge=1)
    queue: int = Field(default=128, ge=0)

    otlp_url: str | None = None
    otlp_api_key: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("generator_url", "allowed_hosts", mode="before")
    @classmethod
    def _split_commas(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("home", "models_dir", "keys_dir", "checkpoints_dir", "ca_file")
    @classmethod
    def _absolute(cls, value: Path | None) -> Path | None:
        return value and value.expanduser().absolute()

    @property
    def models(self) -> Path:
        """Downloads: models, and the embedded stack's packages."""
        return self.models_dir or self.home / "models"

    @property
    def keys(self) -> Path:
        return self.keys_dir or self.home / "keys"

    @property
    def checkpoints(self) -> Path:
        return self.checkpoints_dir or self.home / "checkpoints"

    def as_environment(self) -> dict[str, str]:
        """The variables from which another process would read these same settings."""
        variables = {}
        for name in self.model_fields_set:
            value = getattr(self, name)
            if isinstance(value, SecretStr):
                value = value.get_secret_value()
            elif isinstance(value, tuple):
                value = ",".join(value)
            elif isinstance(value, dict):
                value = json.dumps(value)
            variables[f"GATEWAY_{name.upper()}"] = "" if value is None else str(value)
        return variables


def load_settings() -> Settings:
    folder = os.environ.get("GATEWAY_SECRETS_DIR")
    # Going on without it would quietly serve from an embedded database instead.
    if folder and not Path(folder).is_dir():
        raise SetupError("GATEWAY_SECRETS_DIR is not a folder")
    try:
        return Settings(_secrets_dir=folder or None)  # type: ignore[call-arg]
    except ValidationError as error:
        faults = (f"GATEWAY_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise SetupError("; ".join(faults)) from None
