import pytest

import downslope
from downslope_kernels import backend as kernels


def test_contexts_nest_and_end():
    before = kernels.settings.get()
    with downslope.config_context(backend="cython"), downslope.config_context(threads=1):
        assert kernels.settings.get() == ("cython", 1)
        assert kernels.thread_limit() == 1
    assert kernels.settings.get() == before


@pytest.mark.parametrize("setting", [{"backend": "cuda"}, {"threads": 0}, {"threads": 1.5}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))), downslope.config_context(**setting):
        pass


def test_show_config(backend, capsys):
    downslope.show_config()
    assert f"backend: {backend}" in capsys.readouterr().out
