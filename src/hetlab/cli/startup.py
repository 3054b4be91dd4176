"""Importing the heavy libraries, once a command knows that it needs them."""

import gc
import importlib
from functools import cache


@cache
def import_libraries() -> None:
    """Torch and Lightning make many lasting objects. Searching them for garbage takes a second."""
    gc.disable()
    importlib.import_module("hetlab.train")
    gc.freeze()
    gc.enable()
