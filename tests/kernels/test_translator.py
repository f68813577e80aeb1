import re

import pytest

from downslope_kernels.backend.sources import FAMILIES, PACKAGE
from downslope_kernels.backend.to_cython import translate


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("x = 1", "x is unknown"),
        ("x: list = 1", "list is not a kernel type"),
        ("x: Floats = np.zeros(3)", "plain functions"),
        ("x: Floats = [0.0]", "cannot hold List"),
        ("for x in n: n = x", "loops over range"),
        ("for i in prange(n): n.cells[i] = 0", "stores only into its arguments"),
        ("raise n", "cannot hold Raise"),
        ("n = WIDE", "WIDE differs between builds"),
    ],
)
def test_what_is_not_understood_is_refused_with_file_and_line(tmp_path, line, reason):
    path = tmp_path / "bad.py"
    path.write_text(f"WIDE = 2 * LANES\n@entry\ndef f(n: int) -> None:\n    {line}\n")
    with pytest.raises(SyntaxError, match=rf"bad\.py:4: .*{reason}"):
        translate([path], "float", "")


@pytest.mark.parametrize("family", FAMILIES)
def test_integers_have_a_fixed_width(family):
    generated = translate(sorted((PACKAGE / family).glob("*.py")), "double", "")
    assert "int64_t" in generated
    assert not re.search(r"\blong\b", generated)
