"""What `caduceus doctor` says about Gitea. It only reads."""

from msgspec import Struct

from caduceus.config.schema import Repository
from caduceus.faults import Fault
from caduceus.model import Finding
from caduceus.services.gitea import repositories, rights, wire
from caduceus.services.gitea.api import Api
from caduceus.services.rest.client import Repo, segment
from caduceus.services.rest.doctor import about_issues, about_pulls, insist_on_writing
from caduceus.system import threads


class _Branch(Struct):
    effective_branch_protection_name: str = ""  # shown only to admins


class _Protection(Struct):
    require_signed_commits: bool = False


def check_tracker(api: Api) -> list[Finding]:
    try:
        login = api.get("", "/user", wire.User).login
        places, problems = repositories.watched(api)
    except Fault as fault:
        return [fault.failure.finding("Gitea")]
    return [
        Finding("Gitea", "ok", f"Logged in to {api.http.host} as {login}."),
        *(problem.finding(name) for name, problem in problems.items()),
        *threads.each(lambda name: _issues(api, api.config.repository(name)), places),
    ]


def check_forge(api: Api, repository: Repository, *, signs: bool) -> Finding:
    slug = repository.slug
    try:
        found = _writable(api, slug)
        base = repository.base_branch or found.default_branch
        return about_pulls(slug, found, base, lacks_signatures=_wants_signatures(api, slug, base) and not signs)
    except Fault as fault:
        return fault.failure.finding(slug)


def _issues(api: Api, repository: Repository) -> Finding:
    slug = repository.slug
    try:
        found = _writable(api, slug)
        if not found.permissions.get("admin") and repository.allowed_users is None:
            rights.insist_that_assignees_write(api, slug)
        return about_issues(api, slug, found)
    except Fault as fault:
        return fault.failure.finding(slug)


def _writable(api: Api, slug: str) -> Repo:
    found = api.repository(slug)
    insist_on_writing(found, may_push=found.permissions.get("push", False))
    return found


def _wants_signatures(api: Api, slug: str, branch: str) -> bool:
    rule = api.get(slug, f"branches/{segment(branch)}", _Branch).effective_branch_protection_name
    return bool(rule) and api.get(slug, f"branch_protections/{segment(rule)}", _Protection).require_signed_commits
