"""The parity vectors, and the seeded weights that they were computed with (parity/README.md)."""

import json
import zlib
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(__file__).parent / "parity"


def vectors(name):
    with np.load(FOLDER / f"{name}.npz") as arrays:
        return dict(arrays)


def keys(model):
    return json.loads((FOLDER / model / "keys.json").read_text())


def seeded(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    x = np.random.default_rng(zlib.crc32(key.encode())).standard_normal(shape, dtype=np.float32)
    if key.endswith("running_var"):
        x = 1 + 0.1 * abs(x)
    elif len(shape) == 1 and key.endswith("weight"):
        x = 1 + 0.1 * x
    elif len(shape) < 2:
        x = 0.1 * x
    else:
        x = x / np.sqrt(np.prod(shape[1:]))
    return torch.tensor(x, dtype=torch.float32)


def weights(shapes, prefix=""):
    return {key: seeded(prefix + key, shape) for key, shape in shapes.items()}


def filled(module, prefix=""):
    shapes = {key: tuple(value.shape) for key, value in module.state_dict().items()}
    module.load_state_dict(weights(shapes, prefix))
    return module.eval().requires_grad_(False)


def tensors(*arrays):
    return tuple(torch.from_numpy(array) for array in arrays)


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=tolerance)
