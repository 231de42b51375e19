"""Gitea and Forgejo as tracker and forge."""

from pathlib import Path

from caduceus.config.schema import Config
from caduceus.services.gitea.api import Api
from caduceus.services.gitea.issues import Issues
from caduceus.services.gitea.pulls import Pulls
from caduceus.services.protocols import Forge, Tracker


class Service:
    def __init__(self, config: Config, folder: Path, name: str) -> None:
        api = Api(config, folder)
        self.tracker: Tracker = Issues(api)
        self.forge: Forge = Pulls(api)
