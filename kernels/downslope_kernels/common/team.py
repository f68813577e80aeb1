"""Threads that work through a series of phases inside one parallel region.

Each phase has one part for each thread, and ends when all its parts are done:

    part = next_part(team, phase, NO_PART)
    while part != NO_PART:
        ...
        part = next_part(team, phase, part)

A thread takes its own part, whose data is in its cache, and then any that nobody has started. So
the work ends even if the runtime gives fewer threads than were asked for, or runs them in turn.
"""

from typing import NamedTuple

from downslope_kernels.dialect import Ints, at, claim, inline, kernel, observe, pause, publish

NO_PART = -1
SEAT = 32  # integers on the board for each part: two cells, each on its own pair of cache lines
PATIENCE = 256  # pauses, a few microseconds, before a late thread's part is taken from it


class Team(NamedTuple):
    board: Ints
    size: int
    member: int


@inline
def member_of(board: Ints, size: int, member: int) -> Team:
    """prange's index is unsigned, and a Team that held it would be a second type to compile for."""
    return Team(board, size, member)


@inline
def claimed(board: Ints, part: int) -> Ints:
    return at(board, part * SEAT)


@inline
def finished(board: Ints, part: int) -> Ints:
    return at(board, part * SEAT + SEAT // 2)


@inline
def clear_board(board: Ints, size: int) -> None:
    for part in range(size):
        publish(claimed(board, part), 0)
        publish(finished(board, part), 0)


@kernel
def next_part(team: Team, phase: int, last_part: int) -> int:
    """Report `last_part` done and take another, or wait out the phase. Phases count from 1."""
    if team.size == 1:
        return 0 if last_part == NO_PART else NO_PART
    if last_part != NO_PART:
        publish(finished(team.board, last_part), phase)
    elif claim(claimed(team.board, team.member), phase - 1, phase):
        return team.member
    waited: int = 0
    for part in range(team.size):
        while observe(finished(team.board, part)) < phase:
            waited += 1
            late: bool = waited > PATIENCE and observe(claimed(team.board, part)) < phase
            if late and claim(claimed(team.board, part), phase - 1, phase):
                return part
            pause()
    return NO_PART
