"""The outside world. A service is a module whose `Service(config, folder, name)` has a `tracker`, a `forge` or both."""

import threading
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from caduceus.config.schema import Config
from caduceus.services.protocols import Forge, Tracker

_MODULES = {
    "github": "caduceus.services.github",
    "gitea": "caduceus.services.gitea",
    "linear": "caduceus.services.linear",
    "local": "caduceus.services.local",
}


class Services:
    """One process's clients, each made at its first use. They hold sockets, so a forked child makes its own."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._made: dict[str, Any] = {}
        self._lock = threading.Lock()

    def tracker(self, name: str) -> Tracker:
        return cast(Tracker, self._get(name).tracker)

    def forge(self, name: str) -> Forge:
        return cast(Forge, self._get(name).forge)

    def _get(self, name: str) -> Any:
        with self._lock:
            if name not in self._made:
                module = import_module(_MODULES[name.partition(":")[0]])
                self._made[name] = module.Service(self._config, private_folder(self._config, name), name)
            return self._made[name]


def private_folder(config: Config, name: str) -> Path:
    """Where a service keeps its ETags, tokens and back-off."""
    return config.state_dir / "services" / name.replace(":", "-").replace("/", "-")
