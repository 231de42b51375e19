"""The service that needs no server: an issue is a Markdown file, and a pull request is a branch and a Markdown file."""

from collections.abc import Sequence
from pathlib import Path

from caduceus.config.schema import Config, Repository
from caduceus.model import IssueRef, Pull
from caduceus.services import private_folder
from caduceus.services.local.issues import LocalTracker
from caduceus.services.local.pulls import LocalForge
from caduceus.services.protocols import Forge, Tracker


class Service:
    def __init__(self, config: Config, folder: Path, name: str) -> None:
        self.tracker: Tracker = LocalTracker(config, folder)
        self.forge: Forge = LocalForge(config, folder)


def file_issue(config: Config, repository: Repository, title: str, body: str, labels: Sequence[str]) -> IssueRef:
    return LocalTracker(config, private_folder(config, "local")).file(repository, title, body, labels)


def pull_file(config: Config, pull: Pull) -> Path:
    return LocalForge(config, private_folder(config, "local")).sheet(pull).path
