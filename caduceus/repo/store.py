"""The daemon's own git store for one repository. Any number of processes may use it at once, and die at any moment."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from caduceus.config.schema import Config, Repository
from caduceus.faults import Fault, OutsideFault, SetupFault
from caduceus.model import ChangedFile, Finding, GitAccess
from caduceus.repo import changes, extras
from caduceus.repo.clone import Clone, Route
from caduceus.repo.objects import Objects
from caduceus.system import files, git, locks, threads
from caduceus.system.commands import Done

T = TypeVar("T")

NOBODY = (("user.name", "Automation"), ("user.email", "automation@localhost"))
_PUSH = ("push", "--porcelain", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_QUIET_RECEIVER = (
    "--receive-pack=git -c core.hooksPath=/dev/null -c receive.autoGc=false -c receive.updateServerInfo=false"
    " -c receive.denyCurrentBranch=refuse receive-pack"
)


class Tip(NamedTuple):
    branch: str  # HEAD, for a local clone that is on no branch
    commit: str


class Store:
    def __init__(self, config: Config, repository: Repository, access: Callable[[], GitAccess] | None = None) -> None:
        self.repository = repository
        self.path = config.state_dir.absolute() / "repos" / f"{_escaped(repository.name)}.git"
        self.objects = Objects(self.path, config.git_timeout_seconds)
        self._clone = Clone(repository.repository_path)
        self._local = repository.forge == "local"
        self._access = None if self._local else access

    @property
    def clone(self) -> Clone:
        if not self._clone.settings:
            name, where = self.repository.name, str(self._clone.path).replace(f"{Path.home()}/", "~/", 1)
            raise SetupFault(f"{name} has no clone at {where}.", f"Run: caduceus setup {name}")
        return self._clone

    # From the remote

    def fetch(self, key: str, branch: str = "") -> Tip | None:
        """The branch as the remote has it now, kept until `forget(key)`. By default, the base."""
        owner, wanted = _owner(key), branch or self.repository.base_branch
        route, tip = self._reach("fetch", lambda route: (route, self._fetch(route, owner, wanted)))
        if tip:
            source = extras.Source(self.clone, route.url, self._routes(), self._access)
            submodules = extras.fetch(self.objects, owner, tip.commit, source)
            if wanted in ("", self.repository.base_branch):  # so that the next issue fetches only what is new
                self.objects.pin_only("base", [tip.commit, *submodules])
        return tip

    def _fetch(self, route: Route, owner: str, branch: str) -> Tip | None:
        if branch:
            source = branch if branch == "HEAD" else f"refs/heads/{branch}"
            done, commit = self._download(route, source, owner)
            if not commit and source in self._list(route, source):
                raise _unreachable(done)
            return Tip(branch, commit) if commit else None
        # A fetch does not say what HEAD is called, so ask at the same time.
        asking = threads.Background(lambda: self._list(route, "HEAD"))
        try:
            _, commit = self._download(route, "HEAD", owner)
        finally:
            asking.wait()
        if not (head := asking.result().get("HEAD")):
            return None
        return head if head.commit == commit else self._fetch(route, owner, head.branch)

    def _download(self, route: Route, source: str, owner: str) -> tuple[Done, str]:
        self._make()
        if not self._local:
            return self.objects.fetch(route, source, owner, cwd=self.clone.path)
        # There is no fuller remote to turn to, so the store is as shallow as the clone. Of a partial clone, only the
        # commit that is checked out is sure to be whole.
        partial = any(key.endswith(".promisor") for key, _ in self.clone.section("remote."))
        with locks.held(self.objects.lock):
            (self.path / "shallow.lock").unlink(missing_ok=True)
            return self.objects.fetch(
                route, source, owner, "--depth=1" if partial else "--update-shallow", cwd=self.path
            )

    def remote_branches(self, prefix: str) -> dict[str, str]:
        """The commit of each of the remote's branches whose name starts with `prefix`."""
        found = self._reach("fetch", lambda route: self._list(route, f"refs/heads/{prefix}*"))
        return {branch: commit for branch, commit in found.values() if branch.startswith(prefix)}

    def _list(self, route: Route, pattern: str) -> dict[str, Tip]:
        which = "--symref" if pattern == "HEAD" else "--heads"
        done = self._ask(route, "ls-remote", which, "--", route.url, pattern)
        rows = [line.split("\t") for line in os.fsdecode(done.out).split("\n") if line]
        targets = {ref: value.removeprefix("ref: ") for value, ref in rows if value.startswith("ref: ")}
        return {
            ref: Tip(targets.get(ref, ref).removeprefix("refs/heads/"), value)
            for value, ref in rows
            if not value.startswith("ref: ")
        }

    def _ask(self, route: Route, *args: str) -> Done:
        """Run a command that writes nothing, and so needs no store."""
        done = git.run(*args, cwd=self.clone.path, config=route.config, env=route.env, timeout=self.objects.timeout)
        if done.code:
            raise _unreachable(done)
        return done

    def _routes(self, *, pushing: bool = False) -> Iterator[Route]:
        return iter([self.clone.itself()]) if self._local else self.clone.routes(self._access, pushing=pushing)

    def _reach(self, verb: str, work: Callable[[Route], T]) -> T:
        """`work` by the first route that gets through."""
        failures = []
        for route in self._routes(pushing=verb == "push"):
            try:
                return work(route)
            except OutsideFault as fault:
                failures.append(fault.failure)
        name, where = self.repository.name, self.clone.path
        if not failures:
            raise SetupFault(f"The clone of {name} has no remote.", f"In {where} run: git remote add origin URL")
        said = " With the token: ".join(failure.reason for failure in failures)
        advice = f"{said} If that lasts, make `git {verb}` work in {where} without asking for anything."
        raise OutsideFault(f"The git {verb} for {name} failed.", advice, detail=failures[-1].detail)

    def _make(self) -> None:
        if not self.path.exists():
            self.objects.make(self.clone, seed=not self._local)

    # In the store

    def has(self, commit: str) -> bool:
        return self.path.exists() and not self.objects.run("cat-file", "-e", f"{commit}^{{commit}}").code

    def is_ancestor(self, a: str, b: str) -> bool:
        """Whether `b` contains `a`. Never, if the store lacks either."""
        return self.path.exists() and not self.objects.run("merge-base", "--is-ancestor", a, b).code

    def receive(self, bundle: Path) -> str:
        """Import an untrusted bundle, and return its tree. Its commits are never used."""
        self._make()
        return changes.receive(self.objects, bundle)

    def changes(self, tree: str, parents: Sequence[str]) -> tuple[ChangedFile, ...]:
        """What differs from every parent. A commit stands for its tree."""
        return changes.changes(self.objects, tree, parents)

    def signs(self) -> bool:
        if self.repository.commit_sign is not None:
            return self.repository.commit_sign
        return self.clone.get("commit.gpgsign").lower() not in ("", "false", "no", "off", "0")

    def commit(self, key: str, tree: str, parents: Sequence[str], message: str) -> str:
        """Commit as the branch rules ask. Once this returns, the commit survives a power cut."""
        config = [*NOBODY, *self.clone.section("user.", "author.", "committer.", "gpg.")]
        env: dict[str, str] = {}
        if self.repository.commit_author:
            name, _, email = self.repository.commit_author.partition("<")
            # A forge holds a signature against the committer, who must then stay the key's owner.
            for role in ("AUTHOR",) if self.signs() and self.clone.get("user.email") else ("AUTHOR", "COMMITTER"):
                env |= {f"GIT_{role}_NAME": name.strip(), f"GIT_{role}_EMAIL": email.strip("> ")}
        message = message.replace("\0", "").strip()
        if self.repository.commit_signoff:
            author = self.objects.git("var", "GIT_AUTHOR_IDENT", config=config, env=env).decode().rsplit(" ", 2)[0]
            message = _with_trailer(message, f"Signed-off-by: {author}")
        flags = ["-S" if self.signs() else "--no-gpg-sign", *(f"-p{parent}" for parent in parents)]
        text = f"{message}\n".encode(errors="replace")
        done = self.objects.run("commit-tree", *flags, tree, cwd=self.clone.path, config=config, env=env, input=text)
        if done.code and self.signs():
            advice = "Use a key that needs no passphrase or is in an agent, or set commit_sign: false."
            raise SetupFault(
                "The commit could not be signed.", f"git said: {done.complaint}. {advice}", detail=done.error
            )
        if done.code:
            raise OutsideFault("The commit could not be made.", f"git said: {done.complaint}.", detail=done.error)
        commit = done.out.decode().strip()
        self.objects.pin(_owner(key), commit)
        return commit

    def forget(self, key: str) -> None:
        files.remove_tree(self.path / "refs" / _owner(key))

    def tidy(self) -> None:
        """Hourly upkeep. It keeps all that is pinned, so workspaces may go on borrowing."""
        self.objects.tidy()

    # To the remote

    def push(self, commit: str, branch: str) -> bool:
        """Fast-forward the remote's branch, or make it. False if it has commits that `commit` lacks."""
        return self._reach("push", lambda route: self._push(route, commit, f"refs/heads/{branch}"))

    def _push(self, route: Route, commit: str, ref: str) -> bool:
        args = (*_PUSH, *([_QUIET_RECEIVER] if self._local else []), "--", route.url, f"{commit}:{ref}")
        done = self.objects.run(*args, cwd=self.clone.path, config=route.config, env=route.env)
        if not done.code:
            return True
        verdict = re.search(r"(?m)^!\t.*\t\[(rejected|remote rejected)\] ?(.*)", done.out.decode(errors="replace"))
        if not verdict:
            raise _unreachable(done)
        if verdict[1] == "rejected":
            return False
        # Losing a race to another push is reported as the remote's refusal too.
        with suppress(OutsideFault):
            if (tip := self._list(route, ref).get(ref)) and not self.is_ancestor(tip.commit, commit):
                return False
        words = " ".join([*re.findall(r"(?m)^remote: *(.*\S)", done.error), verdict[2]])[:600]
        advice = f"It said: {words}. Meet its rule with the commit_* keys, or exempt these branches."
        raise SetupFault(f"The remote of {self.repository.name} refused the push.", advice, detail=done.error)

    def check(self) -> list[Finding]:
        """Try the clone, fetching and pushing, and change nothing."""
        name, found = self.repository.name, []
        try:
            for subject, trial in (("clone", self._try_clone), ("fetch", self._try_fetch), ("push", self._try_push)):
                found.append(Finding(f"{name} {subject}", "ok", trial()))
        except Fault as fault:
            found.append(fault.failure.finding(f"{name} {subject}"))
        return found

    def _try_clone(self) -> str:
        return str(self.clone.path)

    def _try_fetch(self) -> str:
        base = self.repository.base_branch
        ref = f"refs/heads/{base}" if base else "HEAD"
        url, tip = self._reach("fetch", lambda route: (route.url, self._list(route, ref).get(ref)))
        if not tip:
            raise SetupFault(f"{url} has no {f'branch {base}' if base else 'default branch'}.", "Set base_branch.")
        return f"{tip.branch} from {url}"

    def _try_push(self) -> str:
        def rehearse(route: Route) -> str:
            self._ask(route, *_PUSH, "--dry-run", "--", route.url, f":refs/heads/{os.urandom(8).hex()}")
            return f"to {route.url}"

        return self._reach("push", rehearse)


def _escaped(name: str) -> str:
    """Safe as the name of a file and of a ref."""
    return re.sub(rb"[^\w-]", lambda match: b"%%%02X" % match[0][0], name.encode()).decode()


def _owner(key: str) -> str:
    return f"issues/{_escaped(key)}"


def _unreachable(done: Done) -> OutsideFault:
    return OutsideFault(f"{done.complaint}.", detail=done.error)


def _with_trailer(message: str, trailer: str) -> str:
    _, gap, last = message.rpartition("\n\n")
    lines = last.split("\n")
    if gap and all(re.match(r"[\w-]+: ", line) for line in lines):
        return message if trailer in lines else f"{message}\n{trailer}"
    return f"{message}\n\n{trailer}"
