"""Whether a file's nodes form trees. Other kernels follow children and read columns unchecked."""

from typing import NamedTuple

from downslope_kernels.dialect import Bytes, Doubles, Int32s, Ints, entry, inline
from downslope_kernels.tree.prediction import LARGEST

SOUND = 0
NOT_TREES = 1
NO_SUCH_COLUMN = 2
UNSUITED = 3


class Claims(NamedTuple):
    """The fields of `Trees`. Only their lengths and the roots can be trusted."""

    roots: Ints
    trees: int
    children: Int32s
    columns: Int32s
    thresholds: Doubles
    missing_left: Bytes
    levels: Ints
    words: int  # of levels, for each node


@inline
def suits(claims: Claims, node: int, is_categorical: bool) -> bool:
    is_leaf: bool = claims.children[node] == 0
    for word in range(claims.words if is_leaf or not is_categorical else 0):
        if claims.levels[node * claims.words + word] != 0:
            return False
    if is_leaf:
        return claims.thresholds[node] > LARGEST and claims.missing_left[node] != 0
    if is_categorical:
        return claims.thresholds[node] > LARGEST
    return claims.thresholds[node] >= -LARGEST


@entry
def find_flaw(
    reached: Bytes, claims: Claims, categorical: Bytes, columns: int, threads: int
) -> int:
    """`reached` has a zero for each node. A parent must come before its children."""
    for tree in range(claims.trees):
        first: int = claims.roots[tree]
        end: int = claims.roots[tree + 1]
        reached[first] = 1
        for node in range(first, end):
            left: int = first + claims.children[node]
            if reached[node] == 0:
                return NOT_TREES
            if left != first:
                if left <= node or left + 1 >= end or reached[left] + reached[left + 1] != 0:
                    return NOT_TREES
                reached[left] = 1
                reached[left + 1] = 1
            column: int = claims.columns[node]
            if column < 0 or column >= columns:
                return NO_SUCH_COLUMN
            if not suits(claims, node, categorical[column] != 0):
                return UNSUITED
    return SOUND
