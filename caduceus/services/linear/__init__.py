"""Linear, by polling. Each workspace has a tracker of its own."""

from pathlib import Path

from caduceus.config.schema import Config
from caduceus.services.linear.issues import Linear
from caduceus.services.protocols import Tracker


class Service:
    def __init__(self, config: Config, folder: Path, name: str) -> None:
        self.tracker: Tracker = Linear(config, folder, name)
