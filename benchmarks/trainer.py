"""Compare the XLA trainer's step time with Keras `fit` and scikit-learn's MLP, on one core."""

import warnings

import numpy as np
import pandas  # noqa: F401  (scikit-learn needs it, and `start_tensorflow` blocks a later import)
import psutil
from sklearn.neural_network import MLPClassifier

from ann_exp.datatypes.folds import CrossValidationData, EncodedRows, Fold
from ann_exp.datatypes.trials import (
    ArchitectureConfig,
    EarlyStoppingConfig,
    TrainingConfig,
    TrialConfig,
)
from ann_exp.features.encoder_fitting import fit_encoder
from ann_exp.training.mlp.devices import start_tensorflow
from benchmarks.common import print_header, print_row, time_call

ROW_COUNT = 6400
INPUT_COUNT = 13
FOLD_COUNT = 5
EPOCH_COUNT = 10
BATCH_SIZE = 32
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROW_COUNT, INPUT_COUNT)).astype(np.float32)
Y = (X[:, 0] * X[:, 1] + RNG.normal(size=ROW_COUNT) > 0).astype(int)


def build_folds():
    """Return `FOLD_COUNT` folds that each train on all rows and validate on none."""
    splits = (Fold(np.arange(ROW_COUNT), np.arange(0)),) * FOLD_COUNT
    weights = np.ones(ROW_COUNT)
    return CrossValidationData(
        task="binary",
        output_count=1,
        rows=EncodedRows(features=X, target=Y, weight=weights, group=np.arange(ROW_COUNT)),
        splits=splits,
        encoder=fit_encoder(
            X, Y, weights, splits, task="binary", output_count=1, level_counts=[], scaling="none"
        ),
        cross_fitted_features=np.zeros((FOLD_COUNT, ROW_COUNT, 0)),
    )


def build_trainer_timer(width, batch_size):
    """Return the compilation seconds, and a function that times the training of one network."""
    # These modules import TensorFlow, which `start_tensorflow` must configure first.
    from ann_exp.training.mlp.prepared_folds import prepare_folds
    from ann_exp.training.mlp.trainer import fit_mlp

    prepared_folds = prepare_folds(build_folds())
    config = TrialConfig(
        number=0,
        seed=0,
        architecture=ArchitectureConfig(
            widths=(width, width), padded_width=width, dropout=(0.0, 0.0), plain=True
        ),
        training=TrainingConfig(
            optimizer="adam",
            learning_rate=0.001,
            weight_decay=0.0,
            batch_size=batch_size,
            epochs=EPOCH_COUNT,
            schedule="constant",
        ),
        stopping=EarlyStoppingConfig(),
    )

    def time_network():
        return time_call(lambda: fit_mlp(prepared_folds, config)) / FOLD_COUNT

    cold_seconds = time_network()
    warm_seconds = time_network()
    return (cold_seconds - warm_seconds) * FOLD_COUNT, time_network


def build_keras_timer(width):
    """Return a function that times Keras `fit` on two hidden layers of `width` units."""
    import keras

    layers = [keras.layers.Dense(width, "relu") for _ in range(2)]
    model = keras.Sequential(
        [keras.Input((INPUT_COUNT,)), *layers, keras.layers.Dense(1, "sigmoid")]
    )
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    model.fit(X, Y, batch_size=BATCH_SIZE, verbose=0)  # This warm-up excludes tracing.
    return lambda: time_call(lambda: model.fit(X, Y, BATCH_SIZE, EPOCH_COUNT, verbose=0))


def build_sklearn_timer(width):
    """Return a function that times `MLPClassifier.fit` on two hidden layers of `width` units."""
    warnings.filterwarnings("ignore", module="sklearn")
    model = MLPClassifier(
        (width, width), batch_size=BATCH_SIZE, max_iter=EPOCH_COUNT, n_iter_no_change=EPOCH_COUNT
    )
    return lambda: time_call(lambda: model.fit(X, Y))


def measure_step_microseconds(timers, batch_size):
    """Return each timer's median step time. `timers` alternate, so machine noise affects all."""
    median_seconds = np.median([[timer() for timer in timers] for _ in range(5)], axis=0)
    return 1e6 * median_seconds / (EPOCH_COUNT * ROW_COUNT / batch_size)


def compare_libraries():
    """Print the step times of ann-exp, Keras and scikit-learn."""
    print_header(
        "Width",
        "ann-exp, µs a step",
        "compiling, s",
        "Keras `fit`",
        "ratio",
        "scikit-learn",
        "ratio",
    )
    for width in (16, 64):
        compile_seconds, timer = build_trainer_timer(width, BATCH_SIZE)
        timers = [timer, build_keras_timer(width), build_sklearn_timer(width)]
        step_time, *peer_step_times = measure_step_microseconds(timers, BATCH_SIZE)
        cells = []
        for peer_step_time in peer_step_times:
            cells += [peer_step_time, peer_step_time / step_time]
        print_row(width, step_time, compile_seconds, *cells)


def compare_with_peak_flops():
    """Print the step time beside the time of its matrix products at the core's peak FLOP rate."""
    matrix = RNG.normal(size=(1024, 1024)).astype(np.float32)
    flop_rate = 2 * 1024**3 / min(time_call(lambda: matrix @ matrix) for _ in range(10))
    print_header(
        "Width", "batch", "µs a step", f"its products at {flop_rate / 1e9:.0f} GFLOP/s", "ratio"
    )
    for width in (64, 128):
        for batch_size in (32, 128):
            _, timer = build_trainer_timer(width, batch_size)
            (step_time,) = measure_step_microseconds([timer], batch_size)
            # Each kernel takes part in three products, but the first needs no input gradient.
            flop_count = 2 * batch_size * (2 * INPUT_COUNT * width + 3 * width * (width + 1))
            ideal_time = 1e6 * flop_count / flop_rate
            print_row(width, batch_size, step_time, ideal_time, step_time / ideal_time)


def main():
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[:1])
    start_tensorflow()
    compare_libraries()
    compare_with_peak_flops()


if __name__ == "__main__":
    main()
