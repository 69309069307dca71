"""Train multilayer perceptrons on all folds at once, as one XLA program."""
