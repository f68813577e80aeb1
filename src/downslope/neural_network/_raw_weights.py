"""`coefs_` and `intercepts_` as the user holds them.

The network keeps its own parameters, on the scaled problem. These are copies in raw units, which
remember what they were, so that an edit made in place reaches the next prediction.
"""

import itertools
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from downslope._memory import Array
from downslope.neural_network._network import Layer


@dataclass
class RawWeights:
    coefs: list[Array] = field(default_factory=list)
    intercepts: list[Array] = field(default_factory=list)
    known: list[Array] = field(default_factory=list)  # as the network last had them

    @classmethod
    def of(cls, layers: list[Layer]) -> Self:
        coefs = [np.ascontiguousarray(layer.weights) for layer in layers]
        return cls(coefs, [layer.biases for layer in layers]).settled()

    def settled(self) -> Self:
        return replace(self, known=[np.array(part) for part in self.coefs + self.intercepts])

    def is_edited(self) -> bool:
        parts = self.coefs + self.intercepts
        return len(parts) != len(self.known) or not all(
            map(np.array_equal, parts, self.known, strict=True)
        )

    def checked_layers(self, widths: tuple[int, ...]) -> list[Layer]:
        coefs, intercepts = (
            [np.asarray(p, np.float64) for p in ps] for ps in (self.coefs, self.intercepts)
        )
        expected = list(itertools.pairwise(widths)), [(width,) for width in widths[1:]]
        for name, parts, shapes in zip(
            ("coefs_", "intercepts_"), (coefs, intercepts), expected, strict=True
        ):
            if (found := [part.shape for part in parts]) != shapes:
                raise ValueError(f"{name} must have the shapes {shapes}, not {found}.")
            if not all(np.isfinite(part).all() for part in parts):
                raise ValueError(f"{name} holds NaN or infinity.")
        return list(map(Layer, coefs, intercepts, strict=True))
