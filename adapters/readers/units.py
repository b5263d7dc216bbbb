"""Units in field names, such as "speed (mph)" or "duration_min"."""

import re

_BRACKETED = re.compile(r"([^(\[]{1,60}?) ?[(\[](?:in )?([^)\]]{1,30})[)\]]")
_SUFFIXED = re.compile(r"(.{1,60}?)[ _,]*(?:in )?((?<=[ _,])[a-z/]{1,12}|%)")
_SPELLINGS: dict[str, tuple[str, dict[str | bool, str]]] = {
    "time": ("time_is_utc", {True: "utc gmt", False: "local"}),
    "count": ("count_unit", {"veh": "veh vehs vehicles n #", "veh/h": "veh/h veh/hr veh/hour vehicles/hour vph"}),
    "duration": ("duration_unit", {"s": "s sec secs seconds", "min": "min mins minutes", "h": "h hr hours"}),
    "occupancy": ("occupancy_unit", {"percent": "% pct percent 0-100", "fraction": "fraction 0-1"}),
    "speed": ("speed_unit", {"km/h": "km/h kmh kph km/hr kmph", "m/s": "m/s mps", "mph": "mph mi/h"}),
}
UNITS = {
    measure: {spelling: {setting: value} for value, spellings in values.items() for spelling in spellings.split()}
    for measure, (setting, values) in _SPELLINGS.items()
}
"""For each measure and each spelling of a unit, the mapping's setting that it implies."""
_KNOWN_UNITS = {spelling for units in UNITS.values() for spelling in units}


def split_unit(field: str) -> tuple[str, str]:
    """The name and the unit of a lower-case `field`. Without brackets, only a known unit is split off."""
    if result := _BRACKETED.fullmatch(field):
        return result[1], result[2].strip()
    result = _SUFFIXED.fullmatch(field)
    return (result[1], result[2]) if result and result[2] in _KNOWN_UNITS else (field, "")
