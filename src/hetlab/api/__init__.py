"""`hetlab.fit` and `hetlab.load`: the commands, for Python."""

from hetlab.api.fitting import fit
from hetlab.api.trained import TrainedRun, load

__all__ = ["TrainedRun", "fit", "load"]
