"""The cost of one signal's schedule: its point queues are rolled forward, `VECTOR_WIDTH` at a time.

Each queue discharges from a token bucket. A standing queue then leaves at the saturation flow, and a vehicle that
meets no queue passes at once.
"""

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.batch import VECTOR_WIDTH
from graphtsc.networks.jit import jit_compile_no_alloc
from graphtsc.networks.simd import load, maximum, minimum, splat, store
from graphtsc.optimizer.adaptive.parameters import HORIZON_S, RolloutParameters

ARRIVALS, DEPARTURE_COSTS, DEPARTURES, SPARE = (index * HORIZON_S for index in range(4))
WEIGHT, TOKENS, FINAL_HEADWAY, PRIORITY_WEIGHT, PRIORITY_POSITION, COST, RATES = range(4 * HORIZON_S, 4 * HORIZON_S + 7)
"""The rows of a block of queues: four tables by second, six single rows, and the discharge rates of each state."""


@jit_compile_no_alloc
def compute_cost(blocks: Floats, rows: Ints, parameters: RolloutParameters) -> float:
    """`rows` has the state of each second. The predicted departures and spare capacities are written to `blocks`."""
    total = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        tokens, length, cost = load(block, TOKENS), splat(0), splat(0)
        for second in range(HORIZON_S):
            rate, arrived = load(block, RATES + rows[second]), load(block, ARRIVALS + second)
            tokens, length = minimum(tokens + rate, rate * parameters.burst_s), length + arrived
            departed = minimum(length, tokens)
            tokens, length = tokens - departed, length - departed
            store(block, DEPARTURES + second, departed)
            store(block, SPARE + second, tokens)
            delay = length + parameters.stop_cost_s * minimum(arrived, length)
            # Horner's rule: the result is multiplied by the last second's discount below.
            cost = cost * (1 / parameters.discount) + (delay + departed * load(block, DEPARTURE_COSTS + second))
        cost += length * (parameters.final_wait_s + length * load(block, FINAL_HEADWAY))
        store(block, COST, cost * load(block, WEIGHT) * parameters.discount**HORIZON_S)
        priority_weight = 0.0
        for column in range(VECTOR_WIDTH):
            total += block[COST, column]
            priority_weight += block[PRIORITY_WEIGHT, column]
        if priority_weight:
            total += _compute_priority_cost(block, parameters)
    return total


@jit_compile_no_alloc
def _compute_priority_cost(block: Floats, parameters: RolloutParameters) -> float:
    """A bus waits until the departures reach its position."""
    position, cost, factor, total = load(block, PRIORITY_POSITION), splat(0), 1.0, 0.0
    for second in range(HORIZON_S):
        position -= load(block, DEPARTURES + second)
        cost += factor * minimum(maximum(position, 0), 1)
        factor *= parameters.discount
    store(block, COST, cost * load(block, PRIORITY_WEIGHT))
    for column in range(VECTOR_WIDTH):
        total += block[COST, column]
    return total
