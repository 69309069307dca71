"""Configure TensorFlow for deterministic CPU training, with one logical device for each trial."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from queue import LifoQueue

from threadpoolctl import threadpool_limits

# TensorFlow and Keras import these if they can, which takes longer than a small search.
_BLOCKED_MODULES = ("pandas", "matplotlib", "sklearn", "scipy", "jax", "torch", "IPython")
# The last two flags shorten compilation by far more than they slow the training steps.
_XLA_FLAGS = (
    "--xla_cpu_prefer_vector_width=512 --xla_backend_optimization_level=1 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters"
)

_free_devices: LifoQueue[str] = LifoQueue()


@cache
def start_tensorflow() -> None:
    """Import and configure TensorFlow once. It blocks `_BLOCKED_MODULES` in this process."""
    os.environ.update(
        CUDA_VISIBLE_DEVICES="-1",
        KERAS_BACKEND="tensorflow",
        TF_CPP_MIN_LOG_LEVEL="3",
        TF_OVERRIDE_GLOBAL_THREADPOOL="1",
        XLA_FLAGS=_XLA_FLAGS,
    )
    for name in _BLOCKED_MODULES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    import tensorflow as tf  # It reads the environment variables when it is imported.

    # Trials run concurrently, each on one thread: a parallel reduction would make the model depend
    # on the thread count. XLA runs on its device's thread pool, so each trial gets a logical device
    # to itself, and does not queue for a shared thread.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    (cpu,) = tf.config.list_physical_devices("CPU")
    devices = [tf.config.LogicalDeviceConfiguration()] * (os.process_cpu_count() or 1)
    tf.config.set_logical_device_configuration(cpu, devices)
    for device in reversed(tf.config.list_logical_devices("CPU")):
        _free_devices.put(device.name)
    threadpool_limits(1)


@contextmanager
def acquire_device() -> Iterator[None]:
    """Wait for a free logical device, and place the operations of the block on it."""
    import tensorflow as tf

    name = _free_devices.get()
    try:
        with tf.device(name):
            yield
    finally:
        _free_devices.put(name)
