"""The optimiser's settings and parameters. The settings default to the values of the GRAPH-TSC paper."""

from dataclasses import dataclass

import pydantic
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt


@dataclass(frozen=True)
class SearchSettings:
    ants: int = 50
    iterations: int = 200
    patience: int = 8
    """The number of iterations without improvement after which the colony has converged."""
    elite: int = 5
    pheromone_power: float = 1.0
    """Alpha in Eq. 8; `heuristic_power` is beta. `evaporation` and `diffusion` are the rates of Eqs. 9 and 10."""
    heuristic_power: float = 2.0
    evaporation: float = 0.1
    diffusion: float = 0.3
    graph_walk: bool = True
    """If false, each offset is sampled independently of the neighbouring signals."""
    hierarchy_above: int = 50
    hierarchy_rounds: int = 5
    sweeps: int = 300
    """Local search passes over all signals, divided among the starting plans."""
    simplex_evaluations: int = 100

    def __post_init__(self) -> None:
        counts = self.ants, self.iterations, self.patience, self.elite, self.hierarchy_above, self.hierarchy_rounds
        if not 1 <= min(counts) <= max(counts) <= 100_000:
            raise ValueError("ants, iterations, patience, elite and hierarchy_* must be 1 to 100,000")
        if self.elite > self.ants:
            raise ValueError("elite must be at most ants")
        if not (0 < self.evaporation < 1 and 0 <= self.diffusion <= 1):
            raise ValueError("evaporation and diffusion must be between 0 and 1")
        if not (0 <= self.pheromone_power <= 8 and 0 <= self.heuristic_power <= 8):
            raise ValueError("pheromone_power and heuristic_power must be 0 to 8")
        if min(self.sweeps, self.simplex_evaluations) < 0:
            raise ValueError("sweeps and simplex_evaluations must be at least 0")


@pydantic.dataclasses.dataclass(frozen=True)
class SearchParameters:
    """The parameters of the search that are not user settings."""

    max_part_size: PositiveInt = 25
    part_overlap: NonNegativeInt = 4
    sharing_tolerance: NonNegativeFloat = 0.05
    """The hierarchy stops when an exchange changes the boundary pheromone by less than this fraction."""
    cycle_factors: tuple[PositiveFloat, ...] = (0.6, 0.75, 0.87, 1, 1.15, 1.35)
    """Multiples of the colony's cycle from which local search starts, since good offsets depend on the cycle."""
    stages: tuple[tuple[PositiveFloat, NonNegativeFloat, PositiveInt], ...] = ((0.4, 0.03, 2), (0.6, 0.02, 2))
    """For each annealing stage: its fraction of the sweeps, its initial temperature, and the number of plans kept."""
    block_sizes: tuple[PositiveInt, ...] = (2, 3, 5, 9, 16)
    """The sizes of the signal blocks whose offsets local search shifts together."""
    simplex_signal_count: PositiveInt = 4
    simplex_step_s: PositiveFloat = 4


@pydantic.dataclasses.dataclass(frozen=True)
class EvolutionParameters:
    green_step: PositiveFloat = 0.12
    """The standard deviation of a mutation of a log green time. `cycle_step` is that of a log cycle."""
    cycle_step: PositiveFloat = 0.07
    offset_step_s: PositiveFloat = 3
    neighbour_cost_weight: NonNegativeFloat = 0.6
    mirrored_pair_count: PositiveInt = 16
    step_scales: tuple[PositiveFloat, ...] = tuple(0.8 - 0.5 * step / 9 for step in range(10))
    """The factor on all steps in each generation."""


DEFAULT_PARAMETERS = SearchParameters()
EVOLUTION = EvolutionParameters()
