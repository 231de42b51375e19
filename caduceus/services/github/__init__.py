"""GitHub as tracker and forge: github.com, GHE.com and Enterprise Server.

Every tick imports this, so what only some ticks or commands need is imported where it is used.
"""

from functools import cached_property
from pathlib import Path

from caduceus.config.schema import Config
from caduceus.services.github.api import Api
from caduceus.services.github.issues import Issues
from caduceus.services.protocols import Forge, Tracker


class Service:
    def __init__(self, config: Config, folder: Path, name: str) -> None:
        self._api = Api(config, folder)
        self.tracker: Tracker = Issues(self._api)

    @cached_property
    def forge(self) -> Forge:
        from caduceus.services.github.pulls import Pulls

        return Pulls(self._api)
