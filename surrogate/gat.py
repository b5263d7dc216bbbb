"""The graph attention network (GAT). It predicts the log ratio of SUMO's measures to the base measures."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from graphtsc.networks.arrays import Floats
from graphtsc.surrogate.features import EDGE_FEATURES, LINK_FEATURES, NODE_FEATURES, GatInputs
from graphtsc.surrogate.hyperparameters import GAT

with warnings.catch_warnings():
    # torch-geometric scripts two pooling classes on import. Neither is used here.
    warnings.filterwarnings("ignore", r"`torch\.jit\.script` is", FutureWarning)
    from torch_geometric.nn import GATConv

# The architecture is part of the model file format.
LAYER_WIDTHS, HEADS, LINK_EMBEDDING_SIZE, MAX_LOG_FACTOR = (64, 64, 32), 4, 4, 2.5


class Gat(nn.Module):
    def __init__(self, links: int, weights: Mapping[str, Floats] | None = None) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for input_width, width in zip((NODE_FEATURES, *LAYER_WIDTHS), LAYER_WIDTHS, strict=False):
            concat = len(self.layers) < len(LAYER_WIDTHS) - 1  # The last layer averages its heads.
            head_width = width // HEADS if concat else width
            self.layers.append(GATConv(input_width, head_width, HEADS, concat, edge_dim=EDGE_FEATURES, residual=True))
        self.memory = nn.Parameter(torch.zeros(links, LINK_EMBEDDING_SIZE))
        """A learned embedding for each link. Model files store it under this name."""
        self.hidden = nn.Linear(LAYER_WIDTHS[-1] + LINK_FEATURES + LINK_EMBEDDING_SIZE, 16)
        self.output = nn.Linear(16, 3)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)  # An untrained network predicts factors of 1.
        if weights:
            self.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})

    def forward(self, inputs: GatInputs) -> Tensor:
        """Eqs. 5 and 6 of the GRAPH-TSC paper, then an MLP. Return log factors of shape (plans, links, measures)."""
        nodes, edges, links, _, ends, link_signal = (torch.as_tensor(a, device=self.memory.device) for a in inputs)
        count, size = nodes.shape[:2]
        ends = (ends[:, None] + size * torch.arange(count, device=ends.device)[:, None]).flatten(1)
        state = nodes.flatten(0, 1)
        for layer in self.layers:
            state = nn.functional.elu(layer(state, ends, edges.flatten(0, 1)))
            state = nn.functional.dropout(state, GAT.dropout, self.training)
        features = [state.unflatten(0, (count, size))[:, link_signal], links, 4 * self.memory.expand(count, -1, -1)]
        factors: Tensor = self.output(nn.functional.elu(self.hidden(torch.cat(features, dim=-1))))
        return MAX_LOG_FACTOR * torch.tanh(factors / MAX_LOG_FACTOR)

    def predict_factors(self, inputs: GatInputs) -> Floats:
        with torch.inference_mode():
            return np.asarray(self.eval()(inputs).exp().numpy())


def train_gat(
    examples: Sequence[tuple[GatInputs, Floats, Floats]],
    weights: Mapping[str, Floats] | None,
    steps: int,
    rng: np.random.Generator,
    *,
    gpu: bool = False,
) -> dict[str, Floats]:
    """Train on (inputs, measures, run weights) examples. `weights`, if given, are the initial weights."""
    torch.set_num_threads(1)  # Makes floating-point sums independent of the core count.
    torch.manual_seed(int(rng.integers(2**31)))
    device = "cuda" if gpu and torch.cuda.is_available() else "cpu"
    network = Gat(len(examples[0][0].link_signal), weights).to(device).train()
    optimizer = torch.optim.AdamW(network.parameters(), GAT.learning_rate, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, GAT.learning_rate, total_steps=steps, pct_start=0.2)
    sizes = np.array([run_weights.sum() for _, _, run_weights in examples])
    for index in rng.choice(len(examples), steps, p=sizes / sizes.sum()):
        inputs, measured, run_weights = examples[index]
        count = min(2 * len(run_weights), max(1, GAT.nodes_per_step // inputs.nodes.shape[1]))
        rows = rng.choice(len(run_weights), count, p=run_weights / run_weights.sum())
        batch = GatInputs(inputs.nodes[rows], inputs.edges[rows], inputs.links[rows], inputs.base[rows], *inputs[4:])
        base, observed = (torch.as_tensor(a, dtype=torch.float32, device=device) for a in (batch.base, measured[rows]))
        factors = network(batch)
        # Poisson deviance keeps the network total unbiased. Squared log error would underestimate it.
        deviance = (base * factors.exp() - observed * factors) * (base > 0) / (observed.sum(dim=1, keepdim=True) + 1e-6)
        optimizer.zero_grad()
        (deviance.sum(dim=1).mean(dim=0) @ torch.tensor(GAT.measure_weights, device=device)).backward()
        optimizer.step()
        schedule.step()
    return {name: values.cpu().numpy() for name, values in network.state_dict().items()}
