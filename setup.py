"""Generates the Cython fallback from the kernels, and builds it if there is a compiler."""

import os
import runpy
import sys
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

BACKEND = Path("kernels/downslope_kernels/backend")
SOURCES = runpy.run_path(str(BACKEND / "sources.py"))
C_TYPES = {"float32": "float", "float64": "double"}
# Never -ffast-math or -march=native: the back ends must round alike, and a wheel must travel.
FLAGS = ["-std=c++17", "-O3", "-g0", "-w", "-fwrapv", "-ffp-contract=off"]
FLAGS += ["-fno-math-errno", "-fno-trapping-math"]  # these change no result
# A module that calls nothing in libc would not name it, and auditwheel needs to see that name.
NAME_LIBC = ["-Wl,--push-state,--no-as-needed,-lc,--pop-state"]


def variants() -> list[str]:
    runnable = SOURCES["runnable_variants"]()
    asked = os.environ.get("DOWNSLOPE_VARIANTS") or runnable[0]
    if asked == "all":
        return list(SOURCES["VARIANTS"]) if SOURCES["cpu_features"].get("SSE2") else runnable
    return asked.split(",")


def extension(family: str, precision: str, variant: str) -> Extension:
    built = Extension(
        SOURCES["module_name"](family, precision, variant),
        sources=[],
        include_dirs=[str(BACKEND)],
        define_macros=[("REAL", C_TYPES[precision]), ("Py_LIMITED_API", "0x030E0000")],
        extra_compile_args=FLAGS + SOURCES["VARIANTS"][variant][1],
        language="c++",
        py_limited_api=True,
    )
    built.family, built.real = family, C_TYPES[precision]
    return built


class BuildFallback(build_ext):
    def compiles(self, source: str, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.cpp")
            probe.write_text(source)
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags)
                self.compiler.link_shared_object(objects, f"{probe}.so", extra_postargs=flags)
            except CCompilerError, ExecError, PlatformError:
                return False
        return True

    def build_extensions(self) -> None:
        header = f'#include <Python.h>\n#include "{BACKEND.resolve() / "simd.h"}"\n'
        if not self.compiles(header, [*FLAGS, "-DREAL=float", "-fPIC"]):
            self.warn("no GCC 12 or Clang: downslope will run on Numba alone")
            self.extensions.clear()
        openmp = ["-fopenmp"] if self.compiles("#include <omp.h>\n", ["-fopenmp"]) else []
        libc = NAME_LIBC if sys.platform == "linux" else []
        translate = runpy.run_path(str(BACKEND.resolve() / "to_cython.py"))["translate"]
        Path(self.build_temp).mkdir(parents=True, exist_ok=True)
        for built in self.extensions:
            kernels = sorted((BACKEND.resolve().parent / built.family).glob("*.py"))
            pyx = Path(self.build_temp, built.name.rpartition(".")[2] + ".pyx")
            pyx.write_text(translate(kernels, built.real, SOURCES["fingerprint"]()))
            generated = Extension(built.name, [str(pyx)], language="c++")
            built.sources = cythonize(generated, force=True, quiet=True)[0].sources
            built.extra_compile_args += openmp
            built.extra_link_args += openmp + libc
        self.parallel = True
        super().build_extensions()


setup(
    ext_modules=[
        extension(family, precision, variant)
        for family, precisions in SOURCES["FAMILIES"].items()
        for precision in precisions
        for variant in variants()
    ],
    cmdclass={"build_ext": BuildFallback},
    options={"bdist_wheel": {"py_limited_api": "cp314"}},
)
