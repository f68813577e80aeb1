"""Random numbers from a counter, so that no thread count or back end changes them."""

from downslope_kernels.common.examples import row_number
from downslope_kernels.dialect import Ints, entry, inline


@inline
def random_bits(seed: int, counter: int) -> int:
    """53 bits, by the mixing function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    x: int = seed ^ counter * -0x61C8864680B583EB
    x = (x ^ (x >> 30 & 0x3FFFFFFFF)) * -0x40A7B892E31B1A47
    x = (x ^ (x >> 27 & 0x1FFFFFFFFF)) * -0x6B2FB644ECCEEE15
    return (x ^ (x >> 31 & 0x1FFFFFFFF)) >> 11 & 0x1FFFFFFFFFFFFF


@inline
def random_below(bound: int, seed: int, counter: int) -> int:
    return int(random_bits(seed, counter) * (bound / 9007199254740992.0))


@entry
def shuffle(order: Ints, rows: Ints, size: int, seed: int, epoch: int, threads: int) -> None:
    """Fill `order` with a permutation of `rows`, or of 0 to size - 1 if that is NULL."""
    stream: int = random_bits(seed, epoch)
    for i in range(size):
        j: int = min(i, random_below(i + 1, stream, i))
        order[i] = order[j]
        order[j] = row_number(rows, i)
