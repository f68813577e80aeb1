"""A GAN's steps on two columns, beside the same recipe in PyTorch. A row is one step of 128."""

import numpy as np
import pytest

from downslope import GAN

STEPS, BATCH, LATENT, NUDGE = 300, 128, 4, 0.02
X = np.random.default_rng(0).normal(size=(10_000, 2)).astype("f4")


def in_pytorch():
    torch = pytest.importorskip("torch")
    nn, softplus = torch.nn, torch.nn.functional.softplus

    def stack(inputs, activation, outputs):
        hidden = [part for size in (inputs, 64, 64) for part in (nn.Linear(size, 64), activation)]
        return nn.Sequential(*hidden, nn.Linear(64, outputs))

    maker, judge = stack(LATENT, nn.ReLU(), 2), stack(34, nn.LeakyReLU(0.2), 1)
    optimisers = [
        torch.optim.Adam(net.parameters(), 0.003, (0.5, 0.99), fused=True) for net in (maker, judge)
    ]
    real, frequencies = torch.from_numpy(X), 3 * torch.randn(2, 16)

    def score(x):
        return judge(torch.cat([x, (x @ frequencies).sin(), (x @ frequencies).cos()], 1))

    def step(optimiser, loss):
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()

    def train():
        for _ in range(STEPS):
            with torch.no_grad():
                both = torch.cat(
                    [real[torch.randint(len(X), (BATCH,))], maker(torch.randn(BATCH, LATENT))]
                )
            plain, nudged = score(torch.cat([both, both + NUDGE * torch.randn_like(both)])).chunk(2)
            loss = softplus(-plain[:BATCH]).mean() + softplus(plain[BATCH:]).mean()
            step(optimisers[1], loss + 0.3 * ((nudged - plain) / NUDGE).square().mean())
            step(optimisers[0], softplus(-score(maker(torch.randn(BATCH, LATENT)))).mean())
        return maker(torch.randn(2000, LATENT)).detach().numpy()

    return train


@pytest.mark.parametrize("contender", ["Numba", "Cython", "PyTorch"])
def test_gan_steps(measure, contender):
    model = GAN(max_iter=STEPS, batch_size=BATCH, random_state=0)
    train = in_pytorch() if contender == "PyTorch" else lambda: model.fit(X).sample(2000)
    assert 0.3 < measure(train, STEPS).std() < 3
