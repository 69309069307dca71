"""The table of the hyperparameters that a search varies.

The sampler, the portfolio, the logged params, the plots and the report all read `HYPERPARAMETERS`.
To add one, add a row here, its field to `TrialConfig`, and its range and portfolio values to
`tuning`.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Hyperparameter:
    """One dimension of the search space, like an Optuna distribution without its bounds.

    Attributes:
        name: Its key in the search space and in `TrialConfig.sampled_params`.
        section: The attribute of `TrialConfig` that holds its value.
        attribute: The attribute of `section` that holds its value, if that is not `name`.
        logged_name: Its name as an MLflow param and a leaderboard column, if that is not `name`.
        scale: The scale on which it is sampled and plotted. "log" applies only where all values
            are positive, and means "linear" otherwise.
        is_integer: Whether its values are integers.
        is_categorical: Whether it is chosen from a list of values, and not from a range.
        sampling_order: Its position among a trial's draws. Changing the order changes the result
            of every seeded search, so a new hyperparameter goes last.
        is_in_saved_view: Whether the leaderboard view of the MLflow UI has a column for it.
        description: Its explanation in the HTML report.
    """

    name: str
    section: Literal["architecture", "training"]
    attribute: str | None = None
    logged_name: str | None = None
    scale: Literal["linear", "log"] = "linear"
    is_integer: bool = False
    is_categorical: bool = False
    sampling_order: int
    is_in_saved_view: bool = False
    description: str

    @property
    def param_name(self) -> str:
        """Its key in `TrialConfig.params`."""
        return self.logged_name or self.name

    @property
    def config_attribute(self) -> str:
        """The attribute of `section` that holds its value."""
        return self.attribute or self.name


# In the order in which they are shown.
HYPERPARAMETERS = (
    Hyperparameter(
        name="width",
        section="architecture",
        attribute="widths",
        logged_name="widths",
        scale="log",
        is_integer=True,
        sampling_order=1,
        is_in_saved_view=True,
        description="The number of units in each hidden layer.",
    ),
    Hyperparameter(
        name="layers",
        section="architecture",
        attribute="layer_count",
        is_integer=True,
        sampling_order=0,
        description="The number of hidden layers.",
    ),
    Hyperparameter(
        name="dropout",
        section="architecture",
        sampling_order=2,
        is_in_saved_view=True,
        description="The fraction of units that each training step zeroes, against overfitting.",
    ),
    Hyperparameter(
        name="optimizer",
        section="training",
        is_categorical=True,
        sampling_order=3,
        is_in_saved_view=True,
        description="The algorithm that turns gradients into weight updates.",
    ),
    Hyperparameter(
        name="learning_rate",
        section="training",
        scale="log",
        sampling_order=7,
        is_in_saved_view=True,
        description="The step size of the weight updates.",
    ),
    Hyperparameter(
        name="weight_decay",
        section="training",
        scale="log",
        sampling_order=4,
        description="How strongly the weights are shrunk towards zero.",
    ),
    Hyperparameter(
        name="batch_size",
        section="training",
        scale="log",
        is_integer=True,
        is_categorical=True,
        sampling_order=5,
        description="The number of rows in each training step.",
    ),
    Hyperparameter(
        name="epochs",
        section="training",
        scale="log",
        is_integer=True,
        sampling_order=8,
        is_in_saved_view=True,
        description="The maximum number of passes over the training rows. Early stopping ends "
        "training when the validation loss no longer improves.",
    ),
    Hyperparameter(
        name="bin_gain",
        section="architecture",
        scale="log",
        sampling_order=9,
        description="The weight of the piecewise-linear encoding of each numeric feature. More "
        "lets the network follow sharp bends, and less keeps it smooth.",
    ),
    Hyperparameter(
        name="head",
        section="architecture",
        is_categorical=True,
        sampling_order=6,
        description="How a regression learns its target: directly (linear), through a log link "
        "(log), or as the ordinal thresholds that it exceeds (steps).",
    ),
)
