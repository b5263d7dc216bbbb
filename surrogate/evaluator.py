"""The surrogate's interface to the optimiser: the flow model, corrected by the GAT."""

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.batch import VECTOR_WIDTH, PlanBatch, SearchCursor, SignalBlocks
from graphtsc.networks.objective import DELAY, ObjectiveWeights
from graphtsc.surrogate.features import build_gat_inputs
from graphtsc.surrogate.flow import FlowCursor, FlowModel
from graphtsc.surrogate.persons import PersonModel
from graphtsc.surrogate.training_set import SurrogateParameters


class Predictor:
    def __init__(self, model: FlowModel, parameters: SurrogateParameters) -> None:
        self.model, self.parameters, self._gat = model, parameters, None
        if parameters.weights:
            from graphtsc.surrogate.gat import Gat  # Importing torch takes seconds, and an untrained model needs none.

            self._gat = Gat(len(model.loads.link_signal), parameters.weights)

    def predict_components(self, plans: PlanBatch) -> tuple[Floats, Floats]:
        """Return the base measures and the GAT's correction factors, both of shape (plans, links, measures)."""
        if self._gat or self.parameters.gat_only:
            inputs = build_gat_inputs(self.model, plans, self.parameters)
            return inputs.base, self._gat.predict_factors(inputs) if self._gat else np.ones_like(inputs.base)
        base = self.model.compute_measures(plans, self.parameters.calibration)[0]
        return base, np.ones_like(base)

    def predict_measures(self, plans: PlanBatch) -> Floats:
        return np.asarray(np.multiply(*self.predict_components(plans)))


class Surrogate:
    """Evaluates the objective (Eq. 1 of the GRAPH-TSC paper).

    The GAT is five times slower than the flow model, so only `compute_final_costs` runs it. The other methods scale
    each link of the flow model by the GAT's factors at the `reference` plan.
    """

    def __init__(
        self, predictor: Predictor, weights: ObjectiveWeights, reference: PlanBatch, link_weights: Floats
    ) -> None:
        """`link_weights` is a factor on each link's cost."""
        self.predictor, self._model = predictor, predictor.model
        base, factors = predictor.predict_components(reference)
        self._persons = PersonModel(self._model.loads, self._model.layout, weights.occupancies)
        unit_costs = weights.compute_unit_costs(self._persons.sum_measures(base * factors, reference)[0])
        self.unit_costs = link_weights[:, None] * unit_costs * self._persons.link_factors
        self._delay_cost = float(unit_costs[DELAY])
        corrected_costs = factors[0] * self.unit_costs
        self._coefficients = self._model.build_coefficients(predictor.parameters.calibration, corrected_costs)

    def compute_costs(self, batch: PlanBatch, signals: Ints | None = None) -> Floats:
        costs = self._model.compute_costs(batch, self._coefficients, signals)
        if not self._persons.has_pedestrians:
            return costs
        return costs + self.compute_pedestrian_costs(batch)[:, slice(None) if signals is None else signals]

    def compute_pedestrian_costs(self, batch: PlanBatch) -> Floats:
        """Plans by signals."""
        return self._delay_cost * self._persons.compute_pedestrian_delays(batch)

    def compute_final_costs(self, batch: PlanBatch) -> Floats:
        costs = (self.predictor.predict_measures(batch) * self.unit_costs).sum(axis=(1, 2))
        return np.asarray(costs + self.compute_pedestrian_costs(batch).sum(axis=1))

    def create_cursor(self, plan: PlanBatch) -> SearchCursor:
        signal_costs = self.compute_pedestrian_costs if self._persons.has_pedestrians else None
        return FlowCursor(self._model, self._coefficients, plan, signal_costs)


class GatSurrogate(Surrogate):
    """Runs the GAT on every plan, as the GRAPH-TSC paper does."""

    def compute_costs(self, batch: PlanBatch, signals: Ints | None = None) -> Floats:
        link_signal, size = self._model.loads.link_signal, len(self._model.all_signals)
        by_link = (self.predictor.predict_measures(batch) * self.unit_costs).sum(axis=2)
        costs = np.array([np.bincount(link_signal, row, size) for row in by_link], float)
        costs += self.compute_pedestrian_costs(batch)
        return costs if signals is None else costs[:, signals]

    def create_cursor(self, plan: PlanBatch) -> SearchCursor:
        return _WholePlanCursor(self, plan)


class _WholePlanCursor:
    def __init__(self, surrogate: Surrogate, plan: PlanBatch) -> None:
        self._surrogate, self.plan = surrogate, plan

    def choose_variants(self, variants: PlanBatch, blocks: SignalBlocks, penalties: Floats, depth: int) -> None:
        layout = self._surrogate.predictor.model.layout
        chosen = np.zeros(len(layout.signals), np.int64)
        for block, members in enumerate(np.split(blocks.signals, blocks.first[1:-1])):
            inside = np.isin(np.arange(len(chosen)), members)
            plans = [layout.mix_rows(variants, np.where(inside, row, chosen)) for row in range(VECTOR_WIDTH)]
            costs = self._surrogate.compute_final_costs(PlanBatch.concatenate(plans))
            chosen[members] = np.argmin(costs + penalties[block])
        self.plan = layout.mix_rows(variants, chosen)
