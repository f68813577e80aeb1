from types import SimpleNamespace

import pytest

from downslope_kernels.backend import crowding


class Machine:
    """Eight cores, and counts that move only when told to."""

    def __init__(self, monkeypatch):
        self.now = self.ours = self.others = 0.0
        monkeypatch.setattr(crowding, "psutil", self)
        monkeypatch.setattr(crowding, "time", self)
        self.crowd = crowding.Crowding()

    def cpu_count(self):
        return 8

    def cpu_times(self):
        return SimpleNamespace(user=self.ours + 0.75 * self.others, system=0.25 * self.others)

    def process_time(self):
        return self.ours

    def wait(self, seconds, load):
        self.now += seconds
        self.others += seconds * load

    def work(self, load, wanted=8, calls=20):
        """Gives the threads that the last of many short calls had."""
        for _ in range(calls):
            start, threads = self.now, self.crowd.threads(wanted, self.now)
            self.wait(0.01, load)
            self.ours += 0.01 * threads
            self.crowd.note_work(start, self.now)
        return threads


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


@pytest.mark.parametrize(("load", "threads"), [(0, 8), (0.2, 8), (0.5, 7), (3.1, 5), (8, 4)])
def test_others_keep_their_cores_up_to_a_half(machine, load, threads):
    assert machine.work(load) == threads
    assert machine.work(0) == 8


def test_a_small_team_fits_beside_others(machine):
    assert machine.work(5, wanted=3) == 3


def test_a_crowd_that_has_gone_is_forgotten(machine):
    machine.work(8)
    machine.wait(10, 0)
    assert machine.crowd.threads(8, machine.now) == 8


def test_a_program_that_takes_turns_with_us_costs_no_threads(machine):
    for _ in range(9):
        machine.wait(0.05, 8)
        assert machine.work(0, calls=7) == 8


def test_hidden_counts_cost_no_threads(machine):
    def refuse():
        raise PermissionError

    machine.cpu_times = refuse
    assert machine.work(8) == 8
