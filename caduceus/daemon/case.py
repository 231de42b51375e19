"""What every part of the daemon works with: its surroundings, and one claimed issue."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from caduceus.config.schema import Config, Repository, Settings
from caduceus.daemon import log, turns
from caduceus.model import GitAccess, Person, Pull
from caduceus.policy import routing
from caduceus.policy.trust import Standing
from caduceus.services import Services
from caduceus.services.protocols import Forge, Tracker
from caduceus.state.claims import Claims
from caduceus.state.record import Record
from caduceus.state.records import Records
from caduceus.state.runs import RunFiles
from caduceus.state.shared import Shared
from caduceus.system import threads

if TYPE_CHECKING:
    from caduceus.repo.store import Store

Rule = Callable[[Person, Settings], Standing]


class Daemon:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.services = Services(config)
        self.records = Records(config.state_dir)
        self.claims = Claims(config.state_dir)
        self.shared = Shared(config.state_dir)
        self._stores: dict[str, Store] = {}
        self._trackers = config.trackers
        self._repositories = {repository.name.casefold() for repository in config.active_repositories()}

    def serves(self, record: Record) -> bool:
        """False once its tracker or repository has left the config. The record then lies as it is."""
        named = not record.repository or self.config.discovers or record.repository.casefold() in self._repositories
        return named and record.ref.tracker in self._trackers

    def files(self, run_id: str) -> RunFiles:
        return RunFiles(self.config.state_dir, run_id)

    def store(self, repository: Repository) -> "Store":
        from caduceus.repo.store import Store

        def access() -> GitAccess:
            return self.services.forge(repository.forge).git_access(repository)

        return self._stores.setdefault(repository.name, Store(self.config, repository, access))

    @contextmanager
    def claimed(self, key: str) -> Iterator[bool]:
        """Hold the issue's claim for the block. Yields False if it is busy."""
        claim = self.claims.take(key)
        try:
            yield claim is not None
        finally:
            if claim:
                claim.remove()


class Case:
    """An issue and its record. Only the holder of its claim may `keep` a changed one."""

    def __init__(self, daemon: Daemon, record: Record, *, stored: bool = True) -> None:
        self.daemon = daemon
        self.config = daemon.config
        self.record = record
        self._stored = record if stored else None
        self._writers: dict[tuple[bool, Person], bool] = {}
        self._pulls: dict[str, Pull | None] = {}

    @property
    def repository(self) -> Repository:
        """The top level's settings, until the issue is routed."""
        return self.config.repository(self.record.repository)

    @property
    def tracker(self) -> Tracker:
        return self.daemon.services.tracker(self.record.ref.tracker)

    @property
    def forge(self) -> Forge:
        return self.daemon.services.forge(self.repository.forge)

    def keep(self, record: Record) -> None:
        if record != self._stored:
            self.daemon.records.save(record)
            known = self._stored.history if self._stored else ()
            for line in (line for line in record.history if line not in known):
                newest = line is record.history[-1]
                url = record.pull.url if record.pull and line.phase == "awaiting_review" else ""
                advice = record.note.advice if newest else ""
                log.event(self.config, record.ref.name, line.text, phase=line.phase, url=url, advice=advice)
        self.record = self._stored = record

    def look_for_pull(self) -> None:
        """Once a commit was cleared to go out, a pull request may exist that a crash kept off the record."""
        record = self.record
        if record.run and record.run.commit and not record.pull:  # noqa: SIM102
            if pull := self.forge.find_pull(self.repository, record.branch):
                self.record = turns.opened(record, pull, self.repository)

    def earlier_pull(self, branch: str) -> Pull | None:
        """The pull request of a branch that we have not pushed, so that asking once will do."""
        if branch not in self._pulls:
            self._pulls[branch] = self.forge.find_pull(self.repository, branch)
        return self._pulls[branch]

    def trusted(
        self, people: Iterable[Person | None], rule: Rule, *, on_pull: bool = False, within: Repository | None = None
    ) -> set[Person]:
        """Those whom `rule` admits: in any repository that the issue could go to, until it is routed."""
        places = [within or self.repository]
        if not (within or self.record.repository):
            places = list(routing.candidates(self.config, self.record.ref)) or places
        standings = {person: {rule(person, place) for place in places} for person in set(people) if person}
        sure = {person for person, standing in standings.items() if "trusted" in standing}
        unsure = [person for person in standings.keys() - sure if "if they may write" in standings[person]]
        writes = threads.each(lambda person: self._may_write(person, on_pull), unsure, width=8)
        return sure | {person for person, may in zip(unsure, writes, strict=True) if may}

    def _may_write(self, person: Person, on_pull: bool) -> bool:
        if (on_pull, person) not in self._writers:
            pull = self.record.pull if on_pull else None
            may = self.forge.may_push(pull, person) if pull else self.tracker.may_write(self.record.ref, person)
            self._writers[on_pull, person] = may
        return self._writers[on_pull, person]
