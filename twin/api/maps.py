"""The import of OpenStreetMap files."""

from dataclasses import replace
from pathlib import Path

from graphtsc.networks.errors import InputError


def import_osm(
    path: Path | str,
    output_directory: Path | str,
    *,
    preset: str | None = None,
    signals: int | None = None,
    left_hand: bool = False,
    scenario: str = "steady",
    hours: float = 1,
    vph: float | None = None,
    seed: int = 0,
) -> Path:
    """Write a map's scenario to a new or empty directory, and return its `.sumocfg`."""
    from graphtsc.adapters.files import create_output_directory
    from graphtsc.twin.scenarios.maps import CITY_PRESETS, CityPreset, import_map

    if preset and preset.lower() not in CITY_PRESETS:
        raise InputError(f"preset {preset!r} is not one of {', '.join(CITY_PRESETS)}")
    city = CITY_PRESETS[preset.lower()] if preset else CityPreset()
    city = replace(city, signals=signals or city.signals, left_hand=left_hand)
    with create_output_directory(Path(output_directory)):
        return import_map(Path(path), Path(output_directory), city, scenario, hours, vph, seed)
