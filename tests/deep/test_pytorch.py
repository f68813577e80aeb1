"""The same layers and weights in PyTorch, which the extra `race` installs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from downslope import layers as nn

torch = pytest.importorskip("torch")
F = torch.nn.functional
ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


def called(module, parameters, x, **options):
    return torch.func.functional_call(module.double(), parameters, (x,), options)


def convolve(layer, w, x):
    ways = x.ndim - 2
    sizes, pads = np.broadcast_to(layer.size, ways).tolist(), []
    for size in reversed(sizes):
        added = 0 if layer.padding == "valid" else size - 1
        before = added if layer.padding == "causal" else added // 2
        pads += before, added - before
    filters = w("weights").reshape(*sizes, x.shape[-1], -1).movedim((-1, -2), (0, 1))
    x = F.pad(x.movedim(-1, 1), pads)
    x = (F.conv2d if ways == 2 else F.conv1d)(x, filters, w("biases"), layer.stride)
    return ACTIVATIONS[layer.activation](x.movedim(1, -1))


def recur(layer, w, x):
    module = getattr(torch.nn, type(layer).__name__)(x.shape[-1], layer.units, batch_first=True)
    parameters = {}
    for theirs, ours in ("ih", "input"), ("hh", "state"):
        parameters[f"weight_{theirs}_l0"] = w(f"{ours}.weights").T
        parameters[f"bias_{theirs}_l0"] = w(f"{ours}.biases")
    states = called(module, parameters, x)[0]
    return states if layer.return_sequences else states[:, -1]


def transform(layer, w, x):
    shape = x.shape[-1], layer.heads, layer.hidden or 4 * x.shape[-1], 0.0
    module = torch.nn.TransformerEncoderLayer(*shape, batch_first=True, norm_first=True)
    parameters = {}
    names = {"self_attn.in_proj_": "attention", "self_attn.out_proj.": "mix"}
    for theirs, ours in (names | {"linear1.": "up", "linear2.": "down"}).items():
        parameters |= {
            f"{theirs}weight": w(f"{ours}.weights").T,
            f"{theirs}bias": w(f"{ours}.biases"),
        }
    for norm in "norm1", "norm2":
        parameters |= {f"{norm}.weight": w(f"{norm}.gains"), f"{norm}.bias": w(f"{norm}.biases")}
    later = torch.ones(x.shape[1], x.shape[1], dtype=bool).triu(1)
    return called(module, parameters, x, src_mask=later if layer.causal else None)


def ripple(layer, w, x):
    x = x @ w("weights") + w("biases")
    turns = x[:, 16:] - x[:, 16:].round()
    return torch.cat([x[:, :16], 8 * turns * (1 - 2 * turns.abs())], 1)


def pool(layer, w, x):
    return F.max_pool2d(x.movedim(-1, 1), layer.size, layer.stride).movedim(1, -1)


TWINS = {
    nn.Dense: lambda layer, w, x: ACTIVATIONS[layer.activation](x @ w("weights") + w("biases")),
    nn.Dropout: lambda layer, w, x: x,
    nn.LayerNorm: lambda layer, w, x: F.layer_norm(x, x.shape[-1:], w("gains"), w("biases")),
    nn.Flatten: lambda layer, w, x: x.flatten(1),
    nn.Residual: lambda layer, w, x: x + through(layer.layers, w, x),
    nn.MeanPool: lambda layer, w, x: x.flatten(1, -2).mean(1),
    nn.Embedding: lambda layer, w, x: F.embedding(x, w("vectors")),
    nn.PositionEmbedding: lambda layer, w, x: x + w("vectors"),
    nn.MaxPool2D: pool,
    nn.TransformerBlock: transform,
    nn.FourierFeatures: ripple,
    **dict.fromkeys([nn.Conv1D, nn.Conv2D], convolve),
    **dict.fromkeys([nn.RNN, nn.GRU, nn.LSTM], recur),
}


def through(layers, w, x):
    for number, layer in enumerate(layers):
        x = TWINS[type(layer)](layer, lambda name, number=number: w(f"{number}.{name}"), x)
    return x


def test_outputs_and_gradients(backend, case):
    model, X, y = case
    weights = {name: torch.tensor(w, requires_grad=True) for name, w in model.get_weights().items()}
    found = through(model.layers, weights.get, torch.tensor(X))
    found = found @ weights["output.weights"] + weights["output.biases"]
    assert_allclose(model.predict(X), found.detach(), atol=1e-10)
    expected = (found - torch.tensor(y)).square().sum(-1).mean() / 2
    expected.backward()
    loss, gradient = model.loss_and_gradient(X, y)
    assert_allclose(loss, expected.item())
    for name, slopes in gradient.items():
        assert_allclose(slopes, weights[name].grad, atol=1e-10, err_msg=name)
