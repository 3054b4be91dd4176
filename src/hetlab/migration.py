"""What runs of format version 1 hold, in today's form. Opening a run never rewrites it."""

import re
from typing import Any

from hetlab.settings import USUAL_OPTIMIZER

_RENAMED = {"favour": "decision_weights", "sharpness": "inverse_temperature"}
_COUNTERS = ("steps", "progress_step", "stopped", "best_loss")
_OLD_NAMES = re.compile(r"(?<=task\.)favour$|(?<=\d\.)sharpness$")


def upgraded_checkpoint(stored: dict[str, Any]) -> dict[str, Any]:
    """best.ckpt, or the state.ckpt of an unfinished seed."""
    if stored.get("format_version", 1) > 1:
        return stored
    stored["state_dict"] = _upgraded_state(stored["state_dict"])
    if best := stored.get("callbacks", {}).get("KeepBest"):
        best["state"] = _upgraded_state(best["state"])
    if "schema" in stored:
        stored |= {"schema": upgraded_schema(stored["schema"]), "metric": None}
    return stored


def upgraded_schema(schema: dict[str, Any]) -> dict[str, Any]:
    if schema["encoding"].get("reader") == "tables":
        for node_type in schema["encoding"]["nodes"].values():
            if "habits" in node_type:
                node_type["conventions"] = node_type.pop("habits")
    return {"extra_outputs": ()} | schema


def upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    """With the settings that every run had before they could be chosen."""
    return {"metric": None, "optimizer": USUAL_OPTIMIZER, "scheduler": {}, "callbacks": {}} | config


def _upgraded_state(state: dict[str, Any]) -> dict[str, Any]:
    if "blends.0.weights" not in state:  # Only model=best has these names.
        return state
    state = {_OLD_NAMES.sub(lambda old: _RENAMED[old[0]], key): state[key] for key in state}
    state["_extra_state"] = state.pop("steps_since_review")
    for member in [key.removesuffix("stopped") for key in state if key.endswith(".stopped")]:
        counters = [state.pop(member + name).item() for name in _COUNTERS]
        state[f"{member}_extra_state"] = state["blends.0.weights"].new_tensor(counters)
    return state
