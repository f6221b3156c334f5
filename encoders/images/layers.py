"""Keras layers that map a vector to its semantic pointer, with one matrix product of phases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nengo_rl.backends.dl_compat import import_tensorflow
from nengo_rl.encoders.grid import DEFAULT_INPUT_FRACTION, get_module_rank, sample_grid_frequencies
from nengo_rl.encoders.phases import DEFAULT_SCALE_RANGE
from nengo_rl.encoders.ssp import sample_ssp_frequencies

tf: Any = import_tensorflow()


class PointerLayer(tf.keras.layers.Layer):
    """Computes irfft(exp(i A x)), the binding of one fractional power per input, for each row x.

    `A` is the non-trainable weight `frequencies`. It equals that of the Nengo encoder with the same
    `seed`, `length_scale`, `scale_range` and number of waves.
    """

    def __init__(
        self,
        pointer_size: int = 512,
        *,
        length_scale: float | None = None,
        scale_range: float = DEFAULT_SCALE_RANGE,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.pointer_size, self.seed = pointer_size, seed
        self.length_scale, self.scale_range = length_scale, scale_range

    def sample_frequencies(self, rng: np.random.RandomState, dimensions: int) -> NDArray:
        raise NotImplementedError

    def build(self, input_shape: Any) -> None:
        values = self.sample_frequencies(np.random.RandomState(self.seed), input_shape[-1])
        if not len(values):
            raise ValueError(f"pointer_size={self.pointer_size} is too small for {type(self).__name__}")
        self.frequencies = self.add_weight(
            "frequencies", values.shape, initializer=tf.constant_initializer(values), trainable=False
        )

    def call(self, inputs: Any) -> Any:
        phases = tf.matmul(inputs, self.frequencies, transpose_b=True)
        padding = [[0, 0]] * (inputs.shape.rank - 1) + [[1, self.pointer_size // 2 - self.frequencies.shape[0]]]
        phases = tf.pad(phases, padding)
        return tf.signal.irfft(tf.complex(tf.cos(phases), tf.sin(phases)), [self.pointer_size])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            name: getattr(self, name) for name in ("pointer_size", "length_scale", "scale_range", "seed")
        }


@tf.keras.utils.register_keras_serializable("nengo_rl")
class SSPLayer(PointerLayer):
    """The pointer of `SSPEncoder`."""

    def sample_frequencies(self, rng: np.random.RandomState, dimensions: int) -> NDArray:
        return sample_ssp_frequencies(rng, self.pointer_size, dimensions, self.length_scale, self.scale_range)


@tf.keras.utils.register_keras_serializable("nengo_rl")
class GridCellLayer(PointerLayer):
    """The pointer of `GridCellEncoder`, with as many modules as fit in `pointer_size`."""

    def __init__(
        self, pointer_size: int = 512, *, input_fraction: float = DEFAULT_INPUT_FRACTION, **kwargs: Any
    ) -> None:
        super().__init__(pointer_size, **kwargs)
        self.input_fraction = input_fraction

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"input_fraction": self.input_fraction}

    def sample_frequencies(self, rng: np.random.RandomState, dimensions: int) -> NDArray:
        module_count = (self.pointer_size - 1) // 2 // (get_module_rank(dimensions) + 1)
        return sample_grid_frequencies(
            rng, module_count, dimensions, self.length_scale, self.scale_range, self.input_fraction
        )
