"""The steps that offline and online planning share: searching, sampling and predicting for one demand."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from graphtsc.adapters.workers import count_cores
from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch, PlanLayout
from graphtsc.networks.demand import Demand
from graphtsc.networks.objective import DELAY, ObjectiveWeights
from graphtsc.networks.plan import Plan
from graphtsc.networks.ring_stages import StagedSignal
from graphtsc.networks.rings import PhaseSequence
from graphtsc.networks.roads import Network
from graphtsc.optimizer.actuation import ActuationStyle, apply_actuation
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.ring_patterns import RingStyle, build_staged_loads
from graphtsc.optimizer.search import SearchResult, search_plans
from graphtsc.optimizer.steering import SteeringStyle, build_adaptations
from graphtsc.optimizer.webster import build_webster_timings, compute_flow_ratios
from graphtsc.surrogate.evaluator import GatSurrogate, Predictor, Surrogate
from graphtsc.surrogate.flow import Calibration, FlowModel
from graphtsc.surrogate.persons import PersonModel
from graphtsc.surrogate.sampling import sample_latin_hypercube
from graphtsc.surrogate.training import train_surrogate
from graphtsc.surrogate.training_set import SurrogateParameters, TrainingSet
from graphtsc.twin.planning.selection import Style, Styles
from graphtsc.twin.settings import Settings

GAT_ONLY_SWEEPS = 24
"""The limit on local search when every evaluation runs the GAT."""


class TimingProblem:
    """One network under one demand."""

    def __init__(
        self, network: Network, demand: Demand, settings: Settings, sequences: Mapping[str, PhaseSequence] | None = None
    ) -> None:
        """`sequences` has the phase order of ring-barrier controllers. The default is the installed order."""
        self.network, self.demand, self.settings, self.weights = network, demand, settings, get_weights(settings)
        self.loads = build_staged_loads(network, demand, sequences or {})
        self.layout = PlanLayout(self.loads.network.signals.values())
        self.sequences = {s.id: s.sequence for s in self.layout.signals if isinstance(s, StagedSignal) and not s.locked}
        """The phase order of each ring-barrier controller that a plan may change."""
        self.graph = SignalGraph.from_loads(self.loads, self.layout, settings.groups)
        self.model, self.ratios = FlowModel(self.loads, self.layout), compute_flow_ratios(self.loads, self.layout)
        self.persons = PersonModel(self.loads, self.layout, self.weights.occupancies)
        self.webster_timings = build_webster_timings(self.graph, self.ratios)

    def build_surrogate(
        self, parameters: SurrogateParameters, reference: PlanBatch, edge_weights: Mapping[str, float] | None = None
    ) -> Surrogate:
        """`edge_weights` multiplies the delay on the given edges."""
        factors = np.array([(edge_weights or {}).get(link.edge, 1) for link in self.network.links])
        kind = GatSurrogate if parameters.gat_only else Surrogate
        return kind(Predictor(self.model, parameters), self.weights, reference, factors)

    def build_plans(self, timings: PlanBatch) -> list[Plan]:
        """A plan for each row, as the surrogate models it: with no added actuation and no adaptive control."""
        plans = (self.layout.unpack_plan(timings, row) for row in range(len(timings)))
        return [apply_actuation(self.network, plan, ActuationStyle()) for plan in plans]

    def set_ring_styles(self, styles: Styles, rings: RingStyle | Styles) -> Styles:
        """`styles`, except that a ring-barrier controller without steering has `rings`, or its own element of it."""
        others = (ActuationStyle(rings=rings),) * len(styles) if isinstance(rings, RingStyle) else rings
        rows = zip(self.network.signals, styles, others, strict=True)
        return tuple(
            other if name in self.sequences and not isinstance(style, SteeringStyle) else style
            for name, style, other in rows
        )

    def build_styled_plan(
        self,
        timings: PlanBatch,
        styles: Sequence[Style],
        calibration: Calibration,
        edge_weights: Mapping[str, float] | None = None,
    ) -> Plan:
        """The first row of `timings`, with one of `styles` for each signal. `edge_weights` multiplies link prices."""
        actuation_styles = [ActuationStyle() if isinstance(style, SteeringStyle) else style for style in styles]
        plan = dict(apply_actuation(self.network, self.layout.unpack_plan(timings), actuation_styles))
        steered = {
            name: style
            for (name, signal), style in zip(self.network.signals.items(), styles, strict=True)
            if isinstance(style, SteeringStyle) and not signal.locked and self.network.signal_models[name].lanes
        }
        if steered:
            saturations = self.model.compute_measures(timings, calibration)[1][0]
            adaptations = build_adaptations(self.loads, calibration.capacity, saturations, edge_weights)
            for name, style in steered.items():
                plan[name] = replace(plan[name], adaptation=style.apply_to_adaptation(adaptations[name]))
        return plan

    def predict_gain(
        self, parameters: SurrogateParameters, baseline: PlanBatch, timings: PlanBatch
    ) -> tuple[float, float]:
        """The share of the delay of `baseline` that `timings` saves, and the delay that remains."""
        measures = Predictor(self.model, parameters).predict_measures(PlanBatch.concatenate([baseline, timings]))
        before, after = measures[..., DELAY].sum(axis=1)
        return float(1 - after / max(before, 1e-9)), float(after)

    def predict_person_delays(self, parameters: SurrogateParameters, plans: PlanBatch) -> Floats:
        """Each plan's delay as the objective weights it."""
        measures = Predictor(self.model, parameters).predict_measures(plans)
        return self.persons.sum_measures(measures, plans)[:, DELAY]

    def warm_up(self, parameters: SurrogateParameters) -> None:
        """Load the compiled code and the libraries, with the shortest search that uses them all."""
        settings = replace(self.settings.search, iterations=1, hierarchy_rounds=1, sweeps=24, simplex_evaluations=1)
        with ThreadPoolExecutor(count_cores()) as threads:
            surrogate = self.build_surrogate(parameters, self.webster_timings)
            search_plans(self.graph, self.ratios, surrogate, settings, np.random.default_rng(0), threads)

    def search_plans(
        self, surrogate: Surrogate, rng: np.random.Generator, initial_plans: Sequence[PlanBatch] = ()
    ) -> SearchResult:
        settings, starts = self.settings.search, [self.webster_timings, *initial_plans]
        if isinstance(surrogate, GatSurrogate):
            settings = replace(settings, sweeps=min(settings.sweeps, GAT_ONLY_SWEEPS))
        with ThreadPoolExecutor(count_cores()) as threads:
            return search_plans(self.graph, self.ratios, surrogate, settings, rng, threads, starts)

    def find_best_plan(self, surrogate: Surrogate, rng: np.random.Generator, start: PlanBatch) -> PlanBatch:
        return self.search_plans(surrogate, rng, [start]).plans.take_rows([0])

    def sample_plans(self, centres: list[PlanBatch], count: int, spread: float, rng: np.random.Generator) -> PlanBatch:
        """`count` plans to train on: the first centre, then rows of a Latin hypercube around each centre in turn."""
        size = (count - 2) // len(centres) + 1
        samples = [sample_latin_hypercube(self.layout, centre, size, spread, rng) for centre in centres]
        rows = [sample.take_rows([row]) for row in range(size) for sample in samples]
        return PlanBatch.concatenate([centres[0], *rows][:count])


def get_weights(settings: Settings) -> ObjectiveWeights:
    return ObjectiveWeights(settings.delay_weight, settings.stops_weight, settings.co2_weight, settings.occupancies)


def fit_surrogate(
    settings: Settings,
    parameters: SurrogateParameters,
    training_sets: Sequence[TrainingSet],
    rng: np.random.Generator,
    *,
    gat: bool = True,
    gpu: bool = False,
) -> SurrogateParameters:
    """The GAT is trained only if `gat` is set and the `surrogate` setting includes it."""
    return train_surrogate(parameters, training_sets, rng, gat=gat and settings.surrogate != "flow", gpu=gpu)
