"""A Transformer that learns a text letter by letter, and writes more of it.

python examples/writer.py [FILE]     the default is this project's manual
"""

import sys
from pathlib import Path

import numpy as np

from downslope import NetworkClassifier
from downslope.layers import Embedding, LayerNorm, PositionEmbedding, TransformerBlock

CONTEXT, TEMPERATURE = 32, 0.6

paths = [Path(sys.argv[1])] if sys.argv[1:] else sorted(Path(__file__).parents[1].glob("docs/*.md"))
text = " ".join(" ".join(path.read_text("utf-8") for path in paths).split())
letters, tokens = np.unique(list(text), return_inverse=True)
runs = tokens[: len(tokens) // (CONTEXT + 1) * (CONTEXT + 1)].reshape(-1, CONTEXT + 1)

block = TransformerBlock(heads=4, hidden=96, causal=True)
layers = [Embedding(len(letters), 48), PositionEmbedding(), block, block, LayerNorm()]
model = NetworkClassifier(layers, batch_size=32, max_iter=25, tol=None, random_state=0)
model.fit(runs[:, :-1], runs[:, 1:])

written, rng = list(tokens[:CONTEXT]), np.random.default_rng(0)
for _ in range(400):
    odds = model.predict_proba([written[-CONTEXT:]])[0][-1] ** (1 / TEMPERATURE)
    written.append(rng.choice(model.classes_, p=odds / odds.sum()))
print("".join(letters[written]))
