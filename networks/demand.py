"""Traffic demand: flows on routes over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.roads import Route

DEFAULT_TYPE = "DEFAULT_VEHTYPE"
MEASURED_TYPE_PREFIX = "twin.measured."
"""The prefix of a vehicle type that no file defines. Its size is estimated from the detectors."""
LENGTH_TO_SPACING_RATIO = 2 / 3


@dataclass(frozen=True)
class Departure:
    time_s: float
    route: Route
    vehicle_type: str = DEFAULT_TYPE


@dataclass(frozen=True)
class VehicleType:
    """A vehicle's spacing in a queue and its time headway. The defaults are SUMO's passenger car."""

    spacing_m: float = 7.5
    headway_s: float = 1.0
    vehicle_class: str = "passenger"

    @classmethod
    def from_length(cls, length_m: float) -> VehicleType:
        """A scaled passenger car: its standstill gap is in proportion to `length_m`."""
        return cls(length_m / LENGTH_TO_SPACING_RATIO)


DEFAULT_VEHICLE = VehicleType()


@dataclass(frozen=True, eq=False)
class Demand:
    """The flow on each route in each of several consecutive slices of time. Routes are sorted."""

    routes: tuple[Route, ...]
    vehicle_types: tuple[str, ...]
    flows_vph: Floats
    """Slices by routes."""
    slice_s: float
    types: Mapping[str, VehicleType]
    blocked_lanes: tuple[tuple[str, int], ...] = ()
    """Lanes, as edge and index, that an obstacle closes at their stop line."""
    member_count: int = 1
    """Above 1, the demand is uncertain: `flows_vph` has all the slices of each of this many alternatives in turn."""
    has_synthetic_routes: bool = False
    """Whether its routes are generated and fitted to counts, with no prior."""
    is_measured: bool = False
    """Whether the flows are measured rather than forecast."""
    closed_lanes: frozenset[tuple[str, int]] = frozenset()
    """Lanes that the scenario's rerouters close along their whole length. Only the surrogate reads this."""

    @classmethod
    def from_departures(
        cls, departures: list[Departure], begin_s: float, end_s: float, types: Mapping[str, VehicleType]
    ) -> Demand:
        """Count departures in slices of about ten minutes, or in twelve slices if those would be more."""
        slices = min(12, max(1, round((end_s - begin_s) / 600)))
        slice_s = (end_s - begin_s) / slices
        keys = sorted({(departure.route, departure.vehicle_type) for departure in departures})
        column = {key: index for index, key in enumerate(keys)}
        flows_vph = np.zeros((slices, len(keys)))
        for departure in departures:
            row = min(slices - 1, int((departure.time_s - begin_s) / slice_s))
            flows_vph[row, column[departure.route, departure.vehicle_type]] += 3600 / slice_s
        return cls(tuple(key[0] for key in keys), tuple(key[1] for key in keys), flows_vph, slice_s, types)

    @property
    def mean_vph(self) -> Floats:
        return np.asarray(self.flows_vph.mean(axis=0))

    @property
    def total_vph(self) -> float:
        return float(self.mean_vph.sum())

    def get_vehicle_class(self, index: int) -> str:
        """SUMO's class of the vehicles on the route at `index`."""
        return self.types.get(self.vehicle_types[index], DEFAULT_VEHICLE).vehicle_class

    def replace_routes(self, routes: Sequence[Route | None], share: float = 1) -> Demand:
        """Move `share` of each route's flow to its element of `routes`, or remove that share where this is None."""
        parts = [
            ((route, kind), index, factor)
            for index, (old, new, kind) in enumerate(zip(self.routes, routes, self.vehicle_types, strict=True))
            for route, factor in ([(old, 1.0)] if new == old else [(old, 1 - share), (new, share)])
            if route and factor
        ]
        keys = sorted({key for key, _, _ in parts})
        columns = {key: column for column, key in enumerate(keys)}
        flows_vph = np.zeros((len(self.flows_vph), len(keys)))
        for key, index, factor in parts:
            flows_vph[:, columns[key]] += factor * self.flows_vph[:, index]
        kinds = tuple(key[1] for key in keys)
        return replace(self, routes=tuple(key[0] for key in keys), vehicle_types=kinds, flows_vph=flows_vph)

    def split_members(self) -> list[Demand]:
        return [replace(self, flows_vph=flows, member_count=1) for flows in np.split(self.flows_vph, self.member_count)]

    def sample_departures(self, begin_s: int, end_s: int, rng: np.random.Generator) -> list[Departure]:
        """Sample departures, with the slices scaled to the period.

        Forecast flows give Poisson counts. Measured flows already include the randomness, so they are sampled
        systematically along the sorted routes, which makes each origin's count exact to within one vehicle.
        With several members, each slice is taken from the next one.
        """
        members = self.split_members()
        slices = [members[index % len(members)].flows_vph[index] for index in range(len(members[0].flows_vph))]
        bounds_s = np.linspace(begin_s, end_s, len(slices) + 1)
        departures = []
        for flows_vph, first_s, last_s in zip(slices, bounds_s, bounds_s[1:], strict=False):
            expected = flows_vph * (last_s - first_s) / 3600
            if self.is_measured:
                counts = np.diff(np.floor(np.cumsum(expected) + rng.random()), prepend=0).astype(int)
            else:
                counts = rng.poisson(expected)
            chosen = np.repeat(np.arange(len(counts)), counts)
            times_s = np.floor(rng.uniform(first_s, last_s, len(chosen)))
            departures += [
                Departure(float(time_s), self.routes[index], self.vehicle_types[index])
                for time_s, index in zip(times_s, chosen, strict=True)
            ]
        return sorted(departures, key=lambda departure: departure.time_s)


@dataclass(frozen=True, eq=False)
class DemandEnsemble:
    """Demands that all fit the readings. A plan is checked on members that its search has not seen."""

    search: Demand
    check: tuple[Demand, ...]

    @classmethod
    def from_known_demand(cls, demand: Demand) -> DemandEnsemble:
        return cls(demand, (demand,))

    def get_check_member(self, index: int) -> Demand:
        return self.check[index % len(self.check)]
