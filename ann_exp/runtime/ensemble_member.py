"""The estimator interface that every member of an ensemble implements.

A member is a bagged estimator: it holds one fitted model for each cross-validation fold, and the
leading axis of its arrays is the fold. To add a kind of member, subclass `EnsembleMember` and list
its stored record in `MEMBER_RECORD` of `serialization/model_format.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from .arrays import Tensor
from .encoder import SOFT_CLIP_LIMIT
from .links import DEFAULT_LINK, check_link_name


class LayerBuilder(Protocol):
    """Adds layers to the graph of an exported model."""

    def add_dense(self, inputs: Tensor, kernel: np.ndarray, bias: np.ndarray) -> Tensor: ...

    def add_relu(self, inputs: Tensor) -> Tensor: ...


@dataclass(frozen=True, kw_only=True)
class EnsembleMember(ABC):
    """A fitted estimator from encoded inputs to raw outputs, and its weight in the ensemble."""

    weight: float = 1.0
    soft_clip_limit: float = SOFT_CLIP_LIMIT  # With which its inputs are encoded.
    link: str = DEFAULT_LINK  # With which its raw outputs are decoded; one of `LINK_NAMES`.

    def __post_init__(self) -> None:
        check_link_name(self.link)

    @property
    @abstractmethod
    def output_count(self) -> int:
        """The number of raw outputs for each row."""

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """The number of weights that scoring a row reads, in all folds. It measures the cost."""

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """The number of rows that `predict_raw` scores most efficiently at a time."""

    @abstractmethod
    def predict_raw(self, inputs: np.ndarray) -> np.ndarray:
        """Map `inputs` [folds, rows, inputs] to raw outputs [folds, rows, outputs]."""

    @abstractmethod
    def build_graph(self, inputs: Tensor, builder: LayerBuilder) -> Tensor:
        """Express `predict_raw` for symbolic `inputs`, with the layers of `builder`."""

    @abstractmethod
    def select_fold(self, fold_index: int) -> Self:
        """Return a member that holds only the model of the fold at `fold_index`."""


class DeepShapMember(EnsembleMember):
    """A member that supports attribution by DeepSHAP. Its first layer must be linear."""

    @property
    @abstractmethod
    def input_kernel(self) -> np.ndarray:
        """The first layer's kernel, [folds, inputs, units]."""

    @property
    @abstractmethod
    def max_unit_count(self) -> int:
        """The number of units of the widest layer, in all folds."""

    @abstractmethod
    def compute_preactivations(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Return each layer's outputs before its activation. The last are the raw outputs."""

    @abstractmethod
    def backpropagate_multipliers(
        self,
        multipliers: np.ndarray,
        preactivations: list[np.ndarray],
        background_preactivations: list[np.ndarray],
    ) -> np.ndarray:
        """Propagate the raw outputs' `multipliers` back to the first layer's preactivations.

        `multipliers` and the result are [folds, rows, background rows, units].
        """
