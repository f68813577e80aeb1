"""Feeds `load` damaged and forged files under a memory cap: fuzz_load.py [SECONDS]

Damage to the bytes must be refused, or change no prediction. A forgery has valid checksums, so it
may be another model; it must be refused, or else predict and train with no crash or hang.
"""

import collections
import contextlib
import faulthandler
import json
import random
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import downslope

FIXTURES = sorted((Path(__file__).parents[1] / "tests/every_model").glob("format_*/*.npz"))
MEMORY, PATIENCE = 4 * 2**30, 60
ODD = [None, True, -1, 0, 1, 2, 5, 2**31, 2**63, 1e308, float("nan"), "", "relu", [], [1], [4, 1]]
ODD += [[4, 2**40, 3], {}, {"array": "header"}, {"tuple": [1]}, {"random_state": [0, [], 9]}]
LENGTHS = "max_iter", "n_estimators"
X, Y = np.random.default_rng(0).random((30, 4)), np.arange(30) % 3
rng = random.Random(0)


def damage(source, path):
    data = bytearray(source.read_bytes())
    for _ in range(rng.choice([1, 1, 2, 10])):
        start, size = rng.randrange(len(data) + 1), rng.choice([1, 1, 4, 100, 10**6])
        patches = [rng.randbytes(min(size, 100)), b"\xff" * min(size, 8), b"", data[:size]]
        data[start : start + size] = rng.choice(patches)
    path.write_bytes(data)


def forge(source, path):
    with np.load(source) as file:
        arrays = dict(file)
    header = json.loads(arrays.pop("header").tobytes())
    if rng.random() < 0.5:
        # A parameter such as max_iter may rightly ask for a very long fit.
        header[rng.choice([key for key in header if not key.endswith(LENGTHS)])] = rng.choice(ODD)
    else:
        old = arrays[name := rng.choice(list(arrays))]
        shape = [rng.choice([0, 1, 2, 3, 4, 5, 99]) for _ in range(rng.randrange(4))]
        opposite = ~old if old.dtype == bool else -old
        kind = rng.choice(["f2", "f4", ">f8", "c8", "i8", "U3", "?"])
        arrays[name] = rng.choice(
            [np.resize(old, shape), old.astype(kind), old.T, opposite, 0 * old]
        )
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def answers(model):
    if isinstance(model, downslope.GAN):
        return model.sample(9, random_state=0)
    return model.predict(X) if hasattr(model, "predict") else model.transform(X)


def trial(source, path, spoil):
    spoil(source, path)
    try:
        model = downslope.load(path)
    except ValueError:
        return "refused"
    if spoil is damage:
        original = downslope.load(source)
        assert repr(model) == repr(original)
        assert np.array_equal(answers(model), answers(original))
        return "unchanged"
    with contextlib.suppress(ValueError, ArithmeticError, MemoryError):
        answers(model)
        getattr(model, "partial_fit", model.fit)(X, Y)
    return "loaded"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    end, outcomes = time.time() + float([*sys.argv, 600][1]), collections.Counter()
    path = Path(tempfile.mkdtemp(), "model.npz")
    print(f"If this fails, the file is {path}")
    while time.time() < end:
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        spoil = rng.choice([damage, forge])
        outcomes[spoil.__name__, trial(rng.choice(FIXTURES), path, spoil)] += 1
    print(dict(outcomes))
