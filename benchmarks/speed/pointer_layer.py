"""The Keras SSP layer beside one FFT binding per input, at the size that the thesis could not run."""

import time
import timeit

import numpy as np

from nengo_rl.encoders.images.layers import SSPLayer, tf

INPUT_COUNT, POINTER_SIZE = 3136, 512


def compare_bindings() -> None:
    inputs, layer = np.random.default_rng(0).normal(size=(1, INPUT_COUNT)).astype(np.float32), SSPLayer(POINTER_SIZE)
    function = tf.function(layer, autograph=False)
    pointer = function(inputs).numpy()[0]
    axis_vectors = np.fft.irfft(np.exp(1j * np.pad(layer.frequencies.numpy().T.astype(float), ((0, 0), (1, 1)))))

    def bind_each_input() -> np.ndarray:
        result = np.eye(1, POINTER_SIZE)[0]
        for axis_vector, value in zip(axis_vectors, inputs[0], strict=True):
            result = np.fft.irfft(np.fft.rfft(result) * np.fft.rfft(axis_vector) ** value)
        return result

    layer_seconds, binding_seconds = (
        min(timeit.repeat(call, timer=time.process_time, number=count)) / count
        for call, count in ((lambda: function(inputs).numpy(), 200), (bind_each_input, 1))
    )
    print(f"Layer: {1000 * layer_seconds:.2f} ms, with {layer.frequencies.numpy().nbytes / 1e6:.1f} MB of weights")
    print(
        f"One binding per input: {1000 * binding_seconds:.0f} ms, {binding_seconds / layer_seconds:.0f} times as long"
    )
    print(f"Largest difference: {np.abs(pointer - bind_each_input()).max():.1e}")


if __name__ == "__main__":
    compare_bindings()
