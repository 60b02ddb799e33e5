"""The public names, as `cofitor.<name>`."""

from cofitor import cluster, datasets
from cofitor._native import VERSION as __version__
from cofitor.errors import (
    ClusterError,
    CofitorError,
    CofitorWarning,
    DivergenceError,
    FileError,
    InputError,
    LimitError,
    MissingExtraError,
    MissingFileError,
    ModelFileError,
    NotFittedError,
    OptionError,
    UnknownIdError,
)
from cofitor.evaluation import Report, evaluate
from cofitor.model_file import load
from cofitor.models.auto import Auto
from cofitor.models.blend import Blend
from cofitor.models.cascade import Cascade, CoFiToR, ToR
from cofitor.models.custom import Stage
from cofitor.models.ease import EASE
from cofitor.models.external import External
from cofitor.models.model import Model
from cofitor.models.popular import Popular
from cofitor.models.sgd import BPR, PMF, WeightedBPR
from cofitor.ratings import Ratings
from cofitor.reading import read_log, read_ratings
from cofitor.recommending import Fallback
from cofitor.study.comparison import Comparison, compare
from cofitor.study.tuning import tune

__all__ = [
    "BPR",
    "EASE",
    "PMF",
    "Auto",
    "Blend",
    "Cascade",
    "ClusterError",
    "CoFiToR",
    "CofitorError",
    "CofitorWarning",
    "Comparison",
    "DivergenceError",
    "External",
    "Fallback",
    "FileError",
    "InputError",
    "LimitError",
    "MissingExtraError",
    "MissingFileError",
    "Model",
    "ModelFileError",
    "NotFittedError",
    "OptionError",
    "Popular",
    "Ratings",
    "Report",
    "Stage",
    "ToR",
    "UnknownIdError",
    "WeightedBPR",
    "__version__",
    "cluster",
    "compare",
    "datasets",
    "evaluate",
    "load",
    "read_log",
    "read_ratings",
    "tune",
]
