"""The tags of a search's parent run that link it to its winner, its version and its labels.

Existing stores hold these strings, so a value must never change.
"""

# These two are set on every finished search, whether or not its winner was registered.
WINNER_MODEL_TAG = "mlflow.ann_exp.winner_model"  # the ID of the winner's logged model
WINNER_RUN_TAG = "mlflow.ann_exp.winner_run"  # the ID of the child run that logged that model

CONTINUED_IN_TAG = "continued_in"  # on an interrupted parent: the parent that took its trials
MODEL_VERSION_TAG = "model_version"  # the number of the version that holds the winner
UNREGISTERED_TAG = "mlflow.ann_exp.unregistered"  # "true" from --no-register until registration
RUN_NAME_TAG = "run_name"  # the value of --run-name, on the parent run and on its version
USER_DESCRIPTION_TAG = "mlflow.ann_exp.description"  # the value of --description, on both
