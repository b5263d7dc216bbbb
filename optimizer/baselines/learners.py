"""DQN, with a network for each signal, and CoLight, with one that all share and attention between neighbours."""

import copy
import warnings
from collections.abc import Mapping
from typing import Annotated, NamedTuple

import numpy as np
import pydantic
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.policy import ActiveInterval, Detections, Requests
from graphtsc.optimizer.baselines.pressure import HALTED, StageObserver

with warnings.catch_warnings():
    # torch-geometric scripts two pooling classes on import. Neither is used here.
    warnings.filterwarnings("ignore", r"`torch\.jit\.script` is", FutureWarning)
    from torch_geometric.nn import GATConv

HIDDEN_SIZE, DETECTION_RANGE_M, VEHICLE_COUNT_SCALE = 32, 60, 10


@pydantic.dataclasses.dataclass(frozen=True)
class LearningParameters:
    discount: Annotated[float, Field(gt=0, lt=1)] = 0.93
    learning_rate: PositiveFloat = 0.002
    batch_size: PositiveInt = 32
    target_update_interval: PositiveInt = 50
    """The number of updates between copies of the Q-network to the target network."""
    replay_buffer_size: PositiveInt = 20_000


LEARNING = LearningParameters()


class Episode(NamedTuple):
    """Steps by signals."""

    states: Floats
    actions: Ints
    rewards: Floats


class Dqn(nn.Module):
    def __init__(self, signals: int, features: int) -> None:
        super().__init__()
        sizes = (features, HIDDEN_SIZE), (HIDDEN_SIZE, HIDDEN_SIZE), (HIDDEN_SIZE, 2)
        self.weights = nn.ParameterList(torch.randn(signals, a, b) / a**0.5 for a, b in sizes)
        self.biases = nn.ParameterList(torch.zeros(signals, b) for _, b in sizes)

    def forward(self, states: Tensor) -> Tensor:
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            states = torch.einsum("nsa,sab->nsb", states.relu() if layer else states, weights) + biases
        return states


class CoLight(nn.Module):
    def __init__(self, neighbours: Ints, features: int) -> None:
        super().__init__()
        self._ends = torch.as_tensor(np.concatenate([neighbours, neighbours[:, ::-1]]).T.copy())
        self.embed = nn.Sequential(
            nn.Linear(features, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.ReLU()
        )
        self.attend, self.values = GATConv(HIDDEN_SIZE, HIDDEN_SIZE // 4, 4, residual=True), nn.Linear(HIDDEN_SIZE, 2)

    def forward(self, states: Tensor) -> Tensor:
        count, size = states.shape[:2]
        ends = (self._ends[:, None] + size * torch.arange(count)[:, None]).flatten(1)
        values: Tensor = self.values(self.attend(self.embed(states).flatten(0, 1), ends).relu())
        return values.reshape(count, size, 2)


class QAgent:
    """Every few seconds, each signal requests to extend or to end its green."""

    period_s, needs_loops = 3, False

    def __init__(self, stages: StageObserver, q_network: nn.Module, exploration: float, seed: int) -> None:
        self._stages = stages
        self._q_network = copy.deepcopy(q_network)
        self._exploration = exploration
        self._rng = np.random.default_rng(seed)
        self._steps: list[tuple[Floats, Ints, Floats]] = []

    def compute_requests(self, detections: Detections, active: Mapping[str, ActiveInterval]) -> Requests:
        observation, elapsed_s = self._stages.observe_traffic(detections, active)
        counts = observation.reshape(len(observation), -1) / VEHICLE_COUNT_SCALE
        state = np.column_stack([counts, elapsed_s / 30, elapsed_s >= 5]).astype(np.float32)
        with torch.inference_mode():
            greedy = self._q_network(torch.as_tensor(state)[None])[0].argmax(dim=1).numpy()
        explores = self._rng.random(len(greedy)) < self._exploration
        actions = np.where(explores, self._rng.random(len(greedy)) < 0.6, greedy)
        rewards = -observation[..., HALTED].sum(axis=1) / VEHICLE_COUNT_SCALE * (1 - LEARNING.discount)
        self._steps.append((state, actions, rewards))
        return self._stages.build_requests(actions)

    def get_record(self) -> Episode:
        return Episode(*map(np.array, zip(*self._steps, strict=True)))


class QLearner:
    """Double Q-learning from replayed episodes. Given `neighbours`, pairs of signals, it is CoLight."""

    def __init__(self, stages: StageObserver, neighbours: Ints | None, seed: int) -> None:
        torch.manual_seed(seed)
        features = 4 * stages.max_stage_count + 2
        self._q_network = Dqn(len(stages.signals), features) if neighbours is None else CoLight(neighbours, features)
        self._stages = stages
        self._optimizer = torch.optim.Adam(self._q_network.parameters(), LEARNING.learning_rate)
        self._replay_buffer: list[Tensor] = []

    def create_agent(self, exploration: float = 0, seed: int = 0) -> QAgent:
        return QAgent(self._stages, self._q_network, exploration, seed)

    def train_on_episode(self, episode: Episode, updates: int) -> None:
        states, actions, rewards = episode
        transitions = states[:-1], actions[:-1].astype(np.int64), rewards[1:].astype(np.float32), states[1:]
        buffer = self._replay_buffer or [torch.as_tensor(part[:0]) for part in transitions]
        self._replay_buffer = [
            torch.cat([old, torch.as_tensor(new)])[-LEARNING.replay_buffer_size :]
            for old, new in zip(buffer, transitions, strict=True)
        ]
        self._update_network(updates)

    def _update_network(self, updates: int) -> None:
        for update in range(updates):
            if update % LEARNING.target_update_interval == 0:
                target = copy.deepcopy(self._q_network)
            rows = torch.randint(len(self._replay_buffer[0]), (LEARNING.batch_size,))
            states, actions, rewards, next_states = (part[rows] for part in self._replay_buffer)
            with torch.no_grad():
                next_actions = self._q_network(next_states).argmax(2, keepdim=True)
                targets = rewards[..., None] + LEARNING.discount * target(next_states).gather(2, next_actions)
            self._optimizer.zero_grad()
            nn.functional.smooth_l1_loss(self._q_network(states).gather(2, actions[..., None]), targets).backward()
            self._optimizer.step()
