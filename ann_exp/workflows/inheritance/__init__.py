"""Settings inheritance: a new version keeps the settings of the registered model.

`load_registry_snapshot` reads those settings, and `ExperimentResolver` combines them with a
command's options and with the columns of its table.
"""

from ann_exp.workflows.inheritance.registry_snapshot import RegistrySnapshot, load_registry_snapshot
from ann_exp.workflows.inheritance.resolver import ExperimentResolver, ResolvedExperiment

__all__ = ["ExperimentResolver", "RegistrySnapshot", "ResolvedExperiment", "load_registry_snapshot"]
