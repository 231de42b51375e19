"""What `caduceus doctor` says about GitHub. It only reads."""

from contextlib import suppress
from datetime import datetime

from msgspec import Struct

from caduceus.config.schema import Repository
from caduceus.faults import Fault, SetupFault
from caduceus.model import Finding
from caduceus.services.github import discovery, logins, wire
from caduceus.services.github.api import Api
from caduceus.services.rest.client import WIDTH, Refused, Repo, decode, segment
from caduceus.services.rest.doctor import about_issues, about_pulls, insist_on_writing
from caduceus.system import clock, threads

_MOST_REPOSITORIES = 200
_WARN_DAYS = 14


class _Rule(Struct):
    type: str


class _Protection(Struct):
    enabled: bool


def check_tracker(api: Api) -> list[Finding]:
    try:
        findings = _login(api)
        watched = discovery.watched(api)
    except Fault as fault:
        return [fault.failure.finding("GitHub")]
    if watched.overflow:
        findings.append(watched.overflow.finding("GitHub"))
    slugs = list(watched.slugs.values())
    if len(slugs) > _MOST_REPOSITORIES:
        findings.append(Finding("GitHub", "ok", f"Checked {_MOST_REPOSITORIES} of {len(slugs)} repositories."))
    return findings + threads.each(lambda slug: _issues(api, slug), slugs[:_MOST_REPOSITORIES], width=WIDTH)


def check_forge(api: Api, repository: Repository, *, signs: bool) -> Finding:
    slug = repository.slug
    try:
        found = _writable(api, slug, "contents", "pull_requests")
        base = repository.base_branch or found.default_branch
        return about_pulls(slug, found, base, lacks_signatures=not signs and _wants_signatures(api, slug, base))
    except Fault as fault:
        return fault.failure.finding(slug)


def _login(api: Api) -> list[Finding]:
    if isinstance(api.login, logins.App):
        owners = api.login.owners()
        if not owners:
            return [Finding("GitHub", "fail", "The App is installed nowhere.", "Install it on your repositories.")]
        return [Finding("GitHub", "ok", f"The App is installed for {', '.join(owners)}.")]
    try:
        answer = api.call("GET", "", "/user")
    except Refused:  # an installation's token, such as a workflow's, belongs to no user
        return [Finding("GitHub", "ok", f"{api.http.host} accepts the token.")]
    findings = [Finding("GitHub", "ok", f"Logged in to {api.http.host} as {decode(answer, wire.User).login}.")]
    scopes = answer.headers.get("x-oauth-scopes")  # only classic tokens have them
    if scopes is not None and not {"repo", "public_repo"} & set(scopes.replace(",", " ").split()):
        findings.append(Finding("GitHub", "fail", "The token lacks the repo scope.", "Make one that has it."))
    with suppress(KeyError, ValueError):
        expiry = answer.headers["github-authentication-token-expiration"].replace("UTC", "+0000")
        at = datetime.strptime(expiry, "%Y-%m-%d %H:%M:%S %z").timestamp()
        # For fine-grained tokens the header has been seen to hold the present time.
        if 300 < at - clock.now() < _WARN_DAYS * clock.DAY:
            findings.append(Finding("GitHub", "warn", f"The token expires at {clock.iso(at)}.", "Make a new one."))
    return findings


def _issues(api: Api, slug: str) -> Finding:
    try:
        return about_issues(api, slug, _writable(api, slug, "issues"))
    except Fault as fault:
        return fault.failure.finding(slug)


def _writable(api: Api, slug: str, *rights: str) -> Repo:
    found = api.repository(slug)
    app = api.login if isinstance(api.login, logins.App) else None
    insist_on_writing(found, may_push=app is not None or found.permissions.get("push", True))
    if app and (absent := [right for right in rights if app.minted(slug).permissions.get(right) != "write"]):
        raise SetupFault(f"The App may not write {' or '.join(absent)}.", "Grant that in its settings.")
    return found


def _wants_signatures(api: Api, slug: str, branch: str) -> bool:
    with suppress(Refused):  # not every plan or version has rulesets
        rules = api.items(slug, f"rules/branches/{segment(branch)}", _Rule)
        if any(rule.type == "required_signatures" for rule in rules):
            return True
    with suppress(Refused):  # only an admin may read the older kind of protection
        return api.get(slug, f"branches/{segment(branch)}/protection/required_signatures", _Protection).enabled
    return False
