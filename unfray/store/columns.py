"""Columns of whole numbers as a row's body: the steps between neighbours, with like bytes side by side."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unfray.store.codec import Codec


def sealed(codec: Codec, columns: NDArray[Any]) -> bytes:
    """Takes one column, or a table of them."""
    steps = np.array(columns, columns.dtype.newbyteorder("<"), order="C", ndmin=2)
    steps[:, 1:] -= np.atleast_2d(columns)[:, :-1]
    return codec.seal(steps.reshape(-1).view(np.uint8).reshape(-1, steps.itemsize).T.tobytes())


def unsealed(codec: Codec, body: bytes, kind: type[np.integer], columns: int = 1) -> NDArray[Any]:
    stored = np.dtype(kind).newbyteorder("<")
    planes = np.frombuffer(codec.unseal(body), np.uint8).reshape(stored.itemsize, -1)
    steps = np.frombuffer(planes.T.tobytes(), stored).reshape(columns, -1)
    return steps.cumsum(axis=1, dtype=kind)
