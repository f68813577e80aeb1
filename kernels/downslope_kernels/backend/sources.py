"""What the build and the running library must agree on. `setup.py` runs this file too."""

import functools
import hashlib
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__ as cpu_features

PACKAGE = Path(__file__).parents[1]

# The precisions in which each folder's entries are compiled.
FAMILIES = {
    "common": ["float64"],
    "layers": ["float32", "float64"],
    "linear": ["float64"],
    "network": ["float32", "float64"],
    "tree": ["float64"],
}

MODERN = ["-mfma", "-mprfchw"]  # an AVX2 CPU that lacks the second ignores its instruction
# From best to worst: the CPU features that an instruction set needs, and its compiler flags.
VARIANTS = {
    "avx512": (["AVX512_SKX"], ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", *MODERN]),
    "avx2": (["AVX2", "FMA3"], ["-mavx2", *MODERN]),
    "baseline": ([], []),
}


def runnable_variants() -> list[str]:
    """The instruction sets that this CPU has, best first."""
    return [name for name, (needs, _) in VARIANTS.items() if all(map(cpu_features.get, needs))]


@functools.cache
def fingerprint() -> str:
    """A hash of all that decides the machine code, so that stale code is never run."""
    digest = hashlib.sha256()
    for path in sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.h")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def module_name(family: str, precision: str, variant: str) -> str:
    return f"downslope_kernels.backend._{family}_{precision}_{variant}"
