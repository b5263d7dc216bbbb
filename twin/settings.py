"""Settings, in order of precedence: flags, GRAPHTSC_* variables, then graphtsc.toml in the working directory.

`lock` is the exception: it is the union of all three sources.
"""

import tomllib
from datetime import tzinfo
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from graphtsc.adapters.files import open_input
from graphtsc.adapters.validation import format_validation_error
from graphtsc.networks.errors import InputError
from graphtsc.networks.modes import OCCUPANCIES, Occupancies
from graphtsc.networks.rules import TimingRules
from graphtsc.optimizer.settings import SearchSettings

if TYPE_CHECKING:
    from graphtsc.adapters.mqtt.client import BrokerAddress
    from graphtsc.adapters.readers.mapping import FieldMap

CONFIG_FILE = Path("graphtsc.toml")
TOKEN_FILE = Path("graphtsc.token")
Mode = Literal["shadow", "approve", "auto"]
SOURCE_NAMES = ("flags", "GRAPHTSC_* variables", str(CONFIG_FILE))


class _FileSource(TomlConfigSettingsSource):
    def _read_file(self, file_path: object) -> dict[str, Any]:
        """Unlike the base method, this accepts the byte order mark that Windows editors write."""
        try:
            with open_input(CONFIG_FILE) as file:
                return tomllib.loads(file.read().decode("utf-8-sig"))
        except ValueError as error:
            raise InputError(f"{CONFIG_FILE}: not valid TOML: {error}") from None
        except RecursionError:
            raise InputError(f"{CONFIG_FILE}: is nested too deeply: the limit is 2 levels") from None


class Settings(BaseSettings):
    """docs/configuration.md describes each field."""

    model_config = SettingsConfigDict(
        env_prefix="GRAPHTSC_", env_nested_delimiter="__", frozen=True, allow_inf_nan=False
    )

    network: str | None = None
    additional: Annotated[list[Path], NoDecode] = []
    db: SecretStr = SecretStr("graphtsc.db")
    site: str = Field("default", min_length=1, max_length=100)
    seed: int = Field(0, ge=0, lt=2**31)
    workers: int | None = Field(None, ge=1, le=256)
    cluster: str | None = None
    log_format: Literal["text", "json"] = "text"

    broker: SecretStr | None = None
    broker_username: str | None = None
    broker_password: SecretStr | None = None
    broker_ca: Path | None = None
    topics: Annotated[list[str], NoDecode] = []

    mapping: str | None = None
    street_plans: Path | None = None
    interval: float | None = Field(None, ge=1, le=4 * 3600)
    timezone: ZoneInfo | None = None
    lateness_s: float = Field(120, ge=0, le=3600)
    retention_days: float = Field(30, gt=0, le=36500)
    false_alarm_hours: float = Field(100, ge=1, le=1e6)

    lock: Annotated[list[str], NoDecode] = []
    keep_order: Annotated[list[str], NoDecode] = []
    groups: list[list[str]] = []
    min_cycle: int = Field(60, ge=20, le=255)
    max_cycle: int = Field(180, ge=20, le=255)
    min_green: float | None = Field(None, ge=1, le=150)
    max_green: int = Field(150, ge=10, le=255)
    walk_s: float = Field(7, ge=1, le=60)
    walking_speed_mps: float = Field(1.07, ge=0.3, le=2)
    delay_weight: float = Field(0.9, ge=0)
    stops_weight: float = Field(0.05, ge=0)
    co2_weight: float = Field(0.05, ge=0)
    bus_occupancy: float = Field(OCCUPANCIES.bus, ge=1, le=1000)
    tram_occupancy: float = Field(OCCUPANCIES.tram, ge=1, le=1000)
    pedestrian_weight: float = Field(OCCUPANCIES.pedestrian, ge=0, le=1000)
    crossing_flow_pph: float = Field(OCCUPANCIES.crossing_flow_pph, ge=0, le=10_000)
    actuate: bool = False
    adaptive: bool = False
    model: Path | None = None
    surrogate: Literal["flow+gat", "flow", "gat"] = "flow+gat"
    search: SearchSettings = SearchSettings()

    mode: Mode = "shadow"
    trigger: Literal["cusum", "periodic", "once"] = "cusum"
    transition: Literal["shortway", "add-only", "dwell"] = "shortway"
    min_gain: float = Field(0.02, ge=0, lt=1)
    max_harm_s: float = Field(60, ge=0)
    hold_minutes: float = Field(15, ge=1, le=1440)
    early_gain: float = Field(0.1, gt=0, le=1)
    retrain_minutes: float = Field(30, ge=10, le=10080)
    proposal_minutes: float = Field(15, ge=1, le=120)
    expiry_minutes: float = Field(10, ge=3, le=120)

    listen: str = "127.0.0.1:8470"
    token: SecretStr | None = Field(None, min_length=16)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        sources = init_settings, env_settings, _FileSource(settings_cls, CONFIG_FILE)
        merged: dict[str, list[str]] = {"lock": [], "keep_order": []}
        for (source_name, source), key in product(zip(SOURCE_NAMES, sources, strict=True), merged):
            names = cls._split_commas(source().get(key, []))
            if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
                raise InputError(f"{source_name}: {key}: must be a list of signal ids, as strings")
            merged[key] = list(dict.fromkeys([*merged[key], *names]))
        return InitSettingsSource(settings_cls, merged), *sources

    @field_validator("additional", "lock", "keep_order", "topics", mode="before")
    @classmethod
    def _split_commas(cls, value: object) -> object:
        return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.min_cycle > self.max_cycle:
            raise ValueError("min_cycle is above max_cycle")
        if not self.delay_weight + self.stops_weight + self.co2_weight:
            raise ValueError("one of delay_weight, stops_weight and co2_weight must be above 0")
        return self

    @property
    def rules(self) -> TimingRules:
        limits = self.min_cycle, self.max_cycle, self.min_green, self.max_green, self.walk_s, self.walking_speed_mps
        return TimingRules(*limits, frozenset(self.lock), frozenset(self.keep_order))

    @property
    def occupancies(self) -> Occupancies:
        return Occupancies(self.bus_occupancy, self.tram_occupancy, self.pedestrian_weight, self.crossing_flow_pph)

    @property
    def zone(self) -> tzinfo | None:
        return self.timezone

    @property
    def explicit_site(self) -> str | None:
        """None if `site` was not set, in which case a query selects the running site."""
        return self.site if "site" in self.model_fields_set else None

    def get_broker_address(self) -> BrokerAddress:
        from graphtsc.adapters.mqtt.client import BrokerAddress

        if not self.broker:
            raise InputError("give the broker's URL with --broker")
        password = self.broker_password.get_secret_value() if self.broker_password else None
        return BrokerAddress.from_url(self.broker.get_secret_value(), self.broker_username, password, self.broker_ca)

    def load_field_map(self) -> FieldMap | None:
        from graphtsc.adapters.readers.mapping import load_mapping

        return load_mapping(self.mapping) if self.mapping else None

    def dump_public(self) -> dict[str, Any]:
        """Return all settings except those that may contain a secret."""
        return self.model_dump(mode="json", exclude={"db", "broker", "broker_password", "token", "cluster"})


def load_settings(**flags: object) -> Settings:
    flag_values: dict[str, Any] = {name: value for name, value in flags.items() if value is not None and value != []}
    try:
        return Settings(**flag_values)
    except ValidationError as error:
        source_name = _find_source(error.errors()[0]["loc"], flag_values)
        raise InputError(f"{source_name}: {format_validation_error(error)}") from None
    except SettingsError as error:
        raise InputError(f"{SOURCE_NAMES[1]}: {error}") from None
    except RecursionError:
        raise InputError(f"{SOURCE_NAMES[1]}: a value is nested too deeply: the limit is 2 levels") from None


def _find_source(location: tuple[int | str, ...], flags: dict[str, Any]) -> str:
    """Name the source of the value at a validation error's `location`. A table may be merged from several."""
    names = []
    sources = flags, EnvSettingsSource(Settings)(), _FileSource(Settings, CONFIG_FILE)()
    for source_name, values in zip(SOURCE_NAMES, sources, strict=True):
        if location and (key := str(location[0])) in values:
            if not isinstance(values[key], dict) or (location[1:] and location[1] in values[key]):
                return source_name
            names.append(source_name)
    return " or ".join(names) or "settings"
