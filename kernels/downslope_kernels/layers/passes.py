"""A few samples through every level: forward, and back into a gradient."""

from typing import NamedTuple

from downslope_kernels.common.activations import IDENTITY, apply_slope
from downslope_kernels.common.matrix import Matrix, clear_cells, rows_of, transposed
from downslope_kernels.common.product import ACCUMULATE, ACTIVATE, BIAS, OVERWRITE, simply
from downslope_kernels.common.randomness import random_bits
from downslope_kernels.common.skipping import multiply_skipping
from downslope_kernels.dialect import Floats, Ints, at, inline, kernel
from downslope_kernels.layers.attention import attend, attend_back
from downslope_kernels.layers.program import (
    AFFINE_MAP,
    ATTEND,
    BIASES,
    CONVOLVE,
    DROP,
    FLATTEN,
    FORK,
    JOIN,
    LAST_STEP,
    LOOK_UP,
    MAX_POOL,
    MEAN_POOL,
    MEMORY,
    NO_SLOPES,
    NORMALISE,
    OPERATION,
    OPTION,
    OTHER,
    POSITION,
    RECUR,
    RIPPLE,
    SLOPES,
    SOURCE,
    VALUES,
    WEIGHTS,
    Program,
    Space,
    about,
    add_column_sums,
    add_rows_to,
    copy_rows,
    count_rows,
    part_in,
    sample_in,
    starts_of,
    tensor,
)
from downslope_kernels.layers.recurrent import recur, recur_back
from downslope_kernels.layers.simple import (
    drop,
    look_up,
    look_up_back,
    mean_pool,
    normalise,
    normalise_back,
    ripple,
    ripple_back,
    spread_back,
)
from downslope_kernels.layers.windows import (
    Window,
    add_patches,
    cut_patches,
    max_pool,
    max_pool_back,
    patches_in,
    window_of,
)

NO_NOISE = -1


class Noise(NamedTuple):
    """Seeds dropout."""

    seed: int  # or NO_NOISE
    seen: int  # samples before these
    alike: int  # so many samples in a row share their masks


@inline
def seed_at(noise: Noise, program: Program, level: int, n: int) -> int:
    return random_bits(noise.seed, (noise.seen + n) // noise.alike * program.last + level)


@kernel
def map_rows(out: Matrix, x: Matrix, program: Program, level: int, space: Space) -> None:
    activation: int = about(program, level, OPTION)
    how: int = BIAS if activation == IDENTITY else BIAS | ACTIVATE
    biases: Matrix = part_in(program.theta, program, level, BIASES, 1)
    weights: Matrix = part_in(program.theta, program, level, WEIGHTS, x.columns)
    multiply_skipping(out, x, weights, simply(how, activation, biases), space.cells)


@kernel
def learn_map(
    gradient: Floats, slopes: Matrix, x: Matrix, program: Program, level: int, space: Space
) -> None:
    sums: Matrix = part_in(gradient, program, level, WEIGHTS, x.columns)
    multiply_skipping(sums, transposed(x), slopes, simply(ACCUMULATE, IDENTITY, sums), space.cells)
    add_column_sums(at(gradient, about(program, level, BIASES)), slopes)


@kernel
def map_back(below: Matrix, slopes: Matrix, program: Program, level: int, space: Space) -> None:
    weights: Matrix = part_in(program.theta, program, level, WEIGHTS, below.columns)
    multiply_skipping(
        below, slopes, transposed(weights), simply(OVERWRITE, IDENTITY, below), space.cells
    )


@kernel
def sample_forward(out: Matrix, x: Matrix, program: Program, level: int, space: Space) -> None:
    operation: int = about(program, level, OPERATION)
    w: Window = window_of(program, level, out, x)
    if operation == CONVOLVE:
        patches: Matrix = patches_in(space.scratch, w, out.rows, x.columns)
        cut_patches(patches, x, w)
        map_rows(out, patches, program, level, space)
    elif operation == MAX_POOL:
        max_pool(out, x, w)
    elif operation == ATTEND:
        attend(out, x, about(program, level, OPTION), space)
    elif operation == POSITION:
        add_rows_to(out, x, part_in(program.theta, program, level, WEIGHTS, x.rows))
    elif operation == FLATTEN:
        copy_rows(out.data, x.columns, x)
    elif operation == MEAN_POOL:
        mean_pool(out.data, x)
    elif operation == LAST_STEP:
        copy_rows(out.data, out.row_step, rows_of(x, x.rows - 1, 1))


@kernel
def run_forward(program: Program, space: Space, noise: Noise) -> Matrix:
    """The input's values and starts must be in place."""
    count_rows(program, space)
    for level in range(1, program.last + 1):
        operation: int = about(program, level, OPERATION)
        source: int = about(program, level, SOURCE)
        out: Matrix = tensor(program, space, level, VALUES)
        x: Matrix = tensor(program, space, source, VALUES)
        weights: Floats = at(program.theta, about(program, level, WEIGHTS))
        biases: Floats = at(program.theta, about(program, level, BIASES))
        memory: Floats = at(space.cells, about(program, level, MEMORY))
        if operation == AFFINE_MAP:
            map_rows(out, x, program, level, space)
        elif operation == NORMALISE:
            normalise(out, x, weights, biases, memory)
        elif operation == DROP and noise.seed == NO_NOISE:
            copy_rows(out.data, out.row_step, x)
        elif operation == JOIN:
            add_rows_to(out, x, tensor(program, space, about(program, level, OTHER), VALUES))
        elif operation == LOOK_UP:
            look_up(out, x, weights)
        elif operation == RIPPLE:
            ripple(out, x, about(program, level, OPTION))
        elif operation == RECUR:
            recur(out, x, weights, biases, memory, starts_of(space, level), space)
        elif operation != FORK:
            for n in range(space.samples):
                own: Matrix = sample_in(out, starts_of(space, level), n)
                given: Matrix = sample_in(x, starts_of(space, source), n)
                if operation == DROP:
                    masks: Floats = at(program.masks, about(program, level, WEIGHTS))
                    drop(own, given, masks, seed_at(noise, program, level, n))
                else:
                    sample_forward(own, given, program, level, space)
    return tensor(program, space, program.last, VALUES)


@kernel
def sample_back(
    gradient: Floats, program: Program, level: int, space: Space, n: int, learns: bool
) -> None:
    operation: int = about(program, level, OPERATION)
    source: int = about(program, level, SOURCE)
    ours: Ints = starts_of(space, level)
    slopes: Matrix = sample_in(tensor(program, space, level, SLOPES), ours, n)
    out: Matrix = sample_in(tensor(program, space, level, VALUES), ours, n)
    x: Matrix = sample_in(tensor(program, space, source, VALUES), starts_of(space, source), n)
    below: Matrix = sample_in(tensor(program, space, source, SLOPES), starts_of(space, source), n)
    goes_on: bool = about(program, source, SLOPES) != NO_SLOPES
    w: Window = window_of(program, level, out, x)
    if goes_on and (operation == CONVOLVE or operation == MAX_POOL):
        clear_cells(below.data, below.rows * below.row_step)
    if operation == CONVOLVE:
        patches: Matrix = patches_in(space.scratch, w, out.rows, x.columns)
        if about(program, level, OPTION) != IDENTITY:
            apply_slope(slopes, out, about(program, level, OPTION))
        if learns:
            cut_patches(patches, x, w)
            learn_map(gradient, slopes, patches, program, level, space)
        if goes_on:
            map_back(patches, slopes, program, level, space)
            add_patches(below, patches, w)
    elif operation == POSITION:
        sums: Matrix = part_in(gradient, program, level, WEIGHTS, x.rows)
        add_rows_to(sums, sums, slopes)
        if goes_on:
            copy_rows(below.data, below.row_step, slopes)
    elif operation == MAX_POOL:
        max_pool_back(below, slopes, out, x, w)
    elif operation == ATTEND:
        attend_back(below, slopes, x, about(program, level, OPTION), space)
    elif operation == FLATTEN:
        copy_rows(below.data, below.row_step, Matrix(slopes.data, x.rows, x.columns, x.columns, 1))
    elif operation == MEAN_POOL:
        spread_back(below, slopes.data, 1.0 / x.rows, 1.0 / x.rows)
    else:
        spread_back(below, slopes.data, 0.0, 1.0)


@kernel
def run_back(gradient: Floats, program: Program, space: Space, noise: Noise, learns: bool) -> None:
    """Carry the last level's slopes back, and add to `gradient`.

    Unless it `learns`, only the input's slopes are wanted, and `gradient` is left as rubbish.
    """
    for level in range(program.last, 0, -1):
        operation: int = about(program, level, OPERATION)
        source: int = about(program, level, SOURCE)
        if about(program, level, SLOPES) == NO_SLOPES:
            continue
        slopes: Matrix = tensor(program, space, level, SLOPES)
        below: Matrix = tensor(program, space, source, SLOPES)
        x: Matrix = tensor(program, space, source, VALUES)
        weights: Floats = at(program.theta, about(program, level, WEIGHTS))
        weight_sums: Floats = at(gradient, about(program, level, WEIGHTS))
        bias_sums: Floats = at(gradient, about(program, level, BIASES))
        memory: Floats = at(space.cells, about(program, level, MEMORY))
        goes_on: bool = about(program, source, SLOPES) != NO_SLOPES
        if operation == AFFINE_MAP:
            if about(program, level, OPTION) != IDENTITY:
                out: Matrix = tensor(program, space, level, VALUES)
                apply_slope(slopes, out, about(program, level, OPTION))
            if learns:
                learn_map(gradient, slopes, x, program, level, space)
            if goes_on:
                map_back(below, slopes, program, level, space)
        elif operation == NORMALISE:
            add_column_sums(bias_sums, slopes)
            normalise_back(below if goes_on else slopes, slopes, x, weights, weight_sums, memory)
        elif operation == JOIN or (operation == DROP and noise.seed == NO_NOISE):
            copy_rows(below.data, below.row_step, slopes)
        elif operation == FORK:
            add_rows_to(below, slopes, tensor(program, space, about(program, level, OTHER), SLOPES))
        elif operation == LOOK_UP:
            look_up_back(weight_sums, x, slopes)
        elif operation == RIPPLE:
            ripple_back(below, slopes, x, about(program, level, OPTION))
        elif operation == RECUR:
            starts: Ints = starts_of(space, level)
            recur_back(below, slopes, x, weights, weight_sums, bias_sums, memory, starts, space)
        else:
            for n in range(space.samples):
                if operation == DROP:
                    masks: Floats = at(program.masks, about(program, level, WEIGHTS))
                    own: Matrix = sample_in(slopes, starts_of(space, level), n)
                    seed: int = seed_at(noise, program, level, n)
                    drop(sample_in(below, starts_of(space, level), n), own, masks, seed)
                else:
                    sample_back(gradient, program, level, space, n, learns)
