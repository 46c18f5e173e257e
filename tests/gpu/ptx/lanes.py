"""Arrays with an element for each thread: masks, and the raw bytes of an access."""

import numpy as np

WARP = 32
EVERYONE = np.ones((1, 1), bool)
POISON = 0xFF  # repeated, it is a NaN of every width
WIDEST = 16  # bytes in one access
RAW = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {WIDEST: np.dtype(f"V{WIDEST}")}


def uniform(value, dtype):
    return np.full((1, 1), value, dtype)


def spread(array, shape):
    return array if array.shape == shape else np.broadcast_to(array, shape)


def simplest(mask):
    """The same mask, without the axes along which it does not vary."""
    if mask.shape[0] > 1 and (mask == mask[:1]).all():
        mask = mask[:1]
    if mask.shape[1] > 1 and (mask == mask[:, :1]).all():
        mask = mask[:, :1]
    return EVERYONE if mask.size == 1 and mask[0, 0] else mask


def first(mask):
    """The row and column of the first thread in a mask."""
    return divmod(int(mask.argmax()), mask.shape[1])


def only(mask, values, otherwise):
    return values if mask is EVERYONE else np.where(mask, values, otherwise)


def split(raw, dtype):
    """Each thread's bytes as elements along a new last axis."""
    return raw[..., None].view(dtype)


def join(elements):
    """The raw bytes of a vector, given an array for each element."""
    if len(elements) == 1:
        return elements[0].view(RAW[elements[0].itemsize])
    shape = np.broadcast(*elements).shape
    vector = np.empty((*shape, len(elements)), elements[0].dtype)
    for position, element in enumerate(elements):
        vector[..., position] = element
    return vector.view(RAW[vector.itemsize * len(elements)])[..., 0]


def differ(one, other):
    if one.itemsize < WIDEST:
        return one != other
    halves = split(one, np.uint64) != split(other, np.uint64)
    return halves[..., 0] | halves[..., 1]


def padded(nbytes):
    """Where a buffer's spare bytes start. Idle threads access those, which is cheaper than leaving them out."""
    return -(-nbytes // WIDEST) * WIDEST
