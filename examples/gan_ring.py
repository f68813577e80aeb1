"""A GAN learns a ring of eight clusters. The picture goes to the current folder."""

import numpy as np
from matplotlib import pyplot

from downslope import GAN

rng = np.random.default_rng(0)
angles = rng.integers(8, size=4000) * np.pi / 4
X = 2 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.1, (4000, 2))
drawn = GAN(random_state=0).fit(X).sample(len(X))

figure, axes = pyplot.subplots(
    1, 2, figsize=(7, 3.5), sharex=True, sharey=True, layout="constrained"
)
for ax, points, title in zip(axes, (X, drawn), ("Real rows", "The GAN's samples"), strict=True):
    ax.scatter(*points.T, s=2, alpha=0.4)
    ax.set(title=title, xlabel="first column", ylabel="second column", aspect="equal")
figure.savefig("gan_ring.png", dpi=90)
