"""Every key, with its type, default and meaning. docs/configuration.md and the JSON Schema are made from this."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from caduceus.model import Failure, ModeName

Positive = Annotated[int, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]
Dollars = Annotated[float, Meta(gt=0)]
Names = tuple[str, ...]
Tools = Literal["readOnly", "safe", "all", "coordinator"] | Names
Agent = Literal["", "claude", "codex", "opencode", "gemini"]
BlockBehavior = Literal["silent", "comment"]

AGENTS: Names = get_args(Agent)[1:]
MODES: tuple[ModeName, ...] = get_args(ModeName)
# Keys of the Rust program, and then of Cyrus, that are accepted and have no meaning here.
INERT_KEYS = """
    state_backend archive_on_retry attic_retention_days worker_lease_ttl_seconds backpressure_budget_ms
    scheduler_lease_ttl_seconds scheduler_transaction_budget_ms circuit_failure_threshold circuit_backoff_seconds
    circuit_open_interval_seconds circuit_max_degraded_seconds repo_storage_root oci_stop_timeout_seconds
    oci_kill_timeout_seconds oci_reconcile_timeout_seconds network_profiles secret_grants upgrade_choice

    cursorDefaultModel cursorDefaultFallbackModel githubAllowedTools slackAllowedTools githubMcpConfigs slackMcpConfigs
    issueUpdateTrigger slackThreadFollowing ngrokAuthToken stripeCustomerId openaiApiKey
""".split()  # noqa: SIM905


def _doc(text: str) -> Meta:
    return Meta(description=text)


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class User(Section, frozen=True, kw_only=True):
    id: str = ""
    login: str = ""
    email: str = ""


class Mode(Section, frozen=True, kw_only=True):
    labels: Names = ()
    allowed_tools: Tools | None = None
    disallowed_tools: Names | None = None


class LinearWorkspace(Section, frozen=True, kw_only=True):
    linear_token: str = ""
    linear_refresh_token: str = ""
    linear_workspace_name: str = ""
    linear_workspace_slug: str = ""


class Settings(Section, frozen=True, kw_only=True):
    """The keys that stand at the top level, for all repositories, or in a `repositories` entry, for one."""

    # The worker
    agent: Annotated[Agent, _doc("A built-in agent, in place of `worker_command`.")] = ""
    model: Annotated[str, _doc("The agent's model. Its own default when empty.")] = ""
    fallback_model: Annotated[str, _doc("The model that Claude Code turns to when the first is overloaded.")] = ""
    worker_command: Annotated[Names, _doc("Your own worker's arguments. `~` and `${plugin_root}` are expanded.")] = ()
    worker_instruction: Annotated[str, _doc("Text added to every prompt.")] = ""
    prompt_template_path: Annotated[Path | None, _doc("A template that replaces the prompt's task.")] = None
    worker_timeout_seconds: Annotated[Positive, _doc("The limit on each setup, agent and verify launch.")] = 3600
    worker_env_allowlist: Annotated[Names, _doc("More variables for the worker: `NAME` or `PREFIX_*`.")] = ()
    max_retries_per_issue: Annotated[Positive, _doc("Failed attempts before an issue is `failed`.")] = 3
    retry_backoff_seconds: Annotated[Positive, _doc("The wait after a failed attempt.")] = 300
    max_repair_rounds: Annotated[Count, _doc("The cap on automatic repairs of each kind, per issue.")] = 3
    max_cost_per_issue_usd: Annotated[Dollars | None, _doc("No new run starts once an issue has cost this.")] = None

    # Modes and tools
    label_prompts: Annotated[dict[str, Mode], _doc("Labels and tools of `debugger`, `builder` and `scoper`.")] = {}
    prompt_defaults: Annotated[dict[str, Mode], _doc("Each mode's tools where `label_prompts` names none.")] = {}
    allowed_tools: Annotated[Tools | None, _doc("The agent's tools where its mode names none.")] = None
    disallowed_tools: Annotated[Names, _doc("Tools denied where the mode denies none.")] = ()
    mcp_config_path: Annotated[Names, _doc("MCP files; a later one wins for a server of the same name.")] = ()

    # The project
    base_branch: Annotated[str, _doc("What pull requests aim at. The remote's default branch when empty.")] = ""
    global_setup_script: Annotated[Path | None, _doc("A script run in each checkout, before other setup.")] = None
    setup_command: Annotated[str, _doc("A shell line that prepares the checkout.")] = ""
    teardown_command: Annotated[str, _doc("A shell line run last, however the attempt ends.")] = ""
    verify_command: Annotated[str, _doc("A shell line that must pass before a pull request is ready.")] = ""
    env_file: Annotated[Path | None, _doc("A file of `NAME=value` lines for setup, agent and verify.")] = None
    home_files: Annotated[tuple[Path, ...], _doc("Files copied into the private home, such as `~/.npmrc`.")] = ()
    workspace_base_dir: Annotated[Path | None, _doc("Where workspaces go, in place of `state_dir`.")] = None

    # Confinement
    sandbox: Annotated[
        Literal["auto", "bubblewrap", "landlock", "sandbox-exec", "container", "off"],
        _doc("What confines the attempt. `auto` takes the best that works."),
    ] = "auto"
    sandbox_readable: Annotated[tuple[Path, ...], _doc("More paths that the attempt may read.")] = ()
    sandbox_writable: Annotated[tuple[Path, ...], _doc("More paths that it may write, such as a shared cache.")] = ()
    reduced_containment_acknowledged: Annotated[bool, _doc("Run with the best sandbox there is, even none.")] = False
    executor_mode: Annotated[Literal["trusted_host", "oci"], _doc("`oci` means `sandbox: container`.")] = "trusted_host"
    oci_cli: Annotated[str, _doc("The container engine: `docker` or `podman`.")] = "docker"
    oci_image: Annotated[str, _doc("The container's image. It needs `sh`, `git` and the worker.")] = "caduceus-worker"
    oci_image_digest: Annotated[str, _doc("Pins the image: `sha256:` and 64 hex digits.")] = ""
    oci_pull_policy: Annotated[Literal["never", "if_missing", "always"], _doc("When to pull the image.")] = "never"

    # Trust
    allowed_users: Annotated[
        tuple[str | User, ...] | None, _doc("Who may start and steer runs, in place of the check for write permission.")
    ] = None
    blocked_users: Annotated[tuple[str | User, ...], _doc("Who may not. An entry's list adds to the top one.")] = ()
    block_behavior: Annotated[BlockBehavior, _doc("Whether a refusal is answered.")] = "silent"
    block_message: Annotated[str, _doc("That answer. `{{userName}}` and `{{userId}}` are filled in.")] = (
        "{{userName}}, you are not authorized to delegate issues to this agent."
    )
    feedback_author_allowlist: Annotated[Names, _doc("Whose comments are trusted: logins or `id:N`.")] = ()
    comment_ignore_patterns: Annotated[Names, _doc("Regular expressions for logins whose comments are dropped.")] = ()

    # What goes out
    comment_forbidden_strings: Annotated[Names, _doc("Terms that no published text may hold, in any case.")] = ()
    protected_paths: Annotated[Names, _doc("Paths or globs that a change may not touch.")] = (
        ".github/workflows/",
        ".gitea/workflows/",
        ".forgejo/workflows/",
    )
    commit_author: Annotated[str, _doc("`Name <email>`. The clone's own identity when empty.")] = ""
    commit_signoff: Annotated[bool, _doc("Add a `Signed-off-by` line.")] = False
    commit_sign: Annotated[bool | None, _doc("Sign commits. As the clone does when empty.")] = None
    commit_pattern: Annotated[str, _doc("A regular expression that commit messages and titles must match.")] = ""
    pull_request_draft: Annotated[bool, _doc("Open every pull request as a draft.")] = False
    pull_request_labels: Annotated[Names, _doc("Labels for each pull request.")] = ()
    pull_request_reviewers: Annotated[Names, _doc("Reviewers to ask: logins, or `org/team`.")] = ()
    pr_review_trigger: Annotated[bool, _doc("Whether a trusted review starts a follow-up.")] = True
    remove_label_on_completion: Annotated[bool, _doc("Take the trigger label off at each ending.")] = True

    # Services
    forge: Annotated[Literal["github", "gitea", "local"], _doc("Where the repository lives.")] = "github"
    watch_issues: Annotated[bool, _doc("Poll the forge's own issues. Off by default in a Cyrus file.")] = True
    priority_labels: Annotated[Names, _doc("Labels that move an issue up the queue, most urgent first.")] = ()
    temporal_task_queue: Annotated[str, _doc("The queue that attempts go to, and that a runner serves.")] = "caduceus"


class Repository(Settings, frozen=True, kw_only=True):
    """One repository, with all that it inherits filled in."""

    name: Annotated[str, _doc("`owner/repo`, or any name if `slug`, `github_url` or the clone gives that.")] = ""
    id: Annotated[str, _doc("Another name, for `[repo=]` tags.")] = ""
    slug: Annotated[str, _doc("`owner/repo` on the forge.")] = ""
    github_url: Annotated[str, _doc("The repository's page, which gives `slug`.")] = ""
    repository_path: Annotated[Path, _doc("Your clone. `<workdir_base>/<owner>/<repo>` by default.")] = Path()
    is_active: Annotated[bool, _doc("An inactive repository is skipped.")] = True
    linear_workspace_id: Annotated[str, _doc("The Linear workspace that it serves. Any when empty.")] = ""
    routing_labels: Annotated[Names, _doc("Linear labels that route an issue here.")] = ()
    project_keys: Annotated[Names, _doc("Linear projects, by name, that route an issue here.")] = ()
    team_keys: Annotated[Names, _doc("Linear teams, by key, that route an issue here.")] = ()


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """What loading found out. No file sets these."""

    path: Path | None = None
    cyrus: bool = False
    warnings: Names = ()
    inert_keys: Names = ()  # accepted for the sake of other programs' files, but with no meaning here
    unidentified: dict[str, Failure] = {}  # by name, the entries whose repository could not be told
    hidden: tuple[Path, ...] = ()  # the daemon's own files, where a command works with a state of its own


class Config(Settings, frozen=True, kw_only=True, dict=True):
    origin: Origin = Origin()

    # What is watched
    watched_repos: Annotated[Names, _doc("`owner/repo` names. With none, all that the token can reach.")] = ()
    repositories: Annotated[tuple[Repository, ...], _doc("Repositories with settings of their own.")] = ()
    workdir_base: Annotated[Path, _doc("Where the clones are. `~/projects` by default.")] = Path("~/projects")
    ticket_label_code: Annotated[str, _doc("The label that asks for a pull request.")] = "🤖 auto-fix"
    ticket_label_investigation: Annotated[str, _doc("The one that asks for findings.")] = "🤖 auto-fix-investigate"
    discovery_max_pages: Annotated[Positive, _doc("The most pages of 100 repositories that discovery reads.")] = 20

    # Pace and limits
    poll_interval_seconds: Annotated[Positive, _doc("The least time between polls.")] = 120
    worker_parallelism: Annotated[Positive, _doc("How many attempts run at once.")] = 1
    max_issues_per_tick: Annotated[
        Count | None, _doc("Runs that one tick may start: 4 for each slot by default, 0 for no limit.")
    ] = None
    max_cost_per_day_usd: Annotated[Dollars | None, _doc("No new run starts once a UTC day has cost this.")] = None
    http_timeout_seconds: Annotated[Positive, _doc("The limit on each request.")] = 60
    git_timeout_seconds: Annotated[Positive, _doc("The limit on each git command.")] = 300
    drain_timeout_seconds: Annotated[Count, _doc("How long runs may go on after SIGINT or SIGTERM.")] = 30
    stale_run_hours: Annotated[Positive, _doc("When a claim that has no heartbeat is given up.")] = 1
    dry_run: Annotated[bool, _doc("Write a preview and publish nothing. `CADUCEUS_DRY_RUN` overrides it.")] = False

    # Disk
    state_dir: Annotated[
        Path, _doc("All that the daemon keeps: `$HERMES_HOME/caduceus-state` or `~/.local/share/caduceus-state`.")
    ] = Path("~/.local/share/caduceus-state")
    log_path: Annotated[Path | None, _doc("The log, in JSON lines. `<state_dir>/processor.log` by default.")] = None
    transcript_max_bytes: Annotated[Count, _doc("The most output kept of each run.")] = 10 << 20
    run_retention_days: Annotated[Positive, _doc("How long a finished run's files are kept.")] = 30
    worktree_gc_older_than_days: Annotated[Positive, _doc("When a tick removes a folder that no issue needs.")] = 1
    worktree_gc_disabled: Annotated[bool, _doc("Leave those folders to `caduceus worktree-gc`.")] = False
    min_free_disk_mb: Annotated[Count, _doc("No new work starts with less free space than this.")] = 512

    # GitHub and Gitea
    github_token: Annotated[str, _doc("Else `CADUCEUS_GITHUB_TOKEN`, `GITHUB_TOKEN`, then `gh auth token`.")] = ""
    api_base: Annotated[str, _doc("GitHub's REST API: github.com, GHE.com or GHES.")] = "https://api.github.com"
    github_app_id: Annotated[str, _doc("Act as this GitHub App, in place of a token.")] = ""
    github_app_private_key_path: Annotated[Path | None, _doc("The App's private key.")] = None
    gitea_url: Annotated[str, _doc("Where Gitea or Forgejo is, such as `https://git.example.org`.")] = ""
    gitea_token: Annotated[str, _doc("Its token. Else `CADUCEUS_GITEA_TOKEN`, then `GITEA_TOKEN`.")] = ""

    # Linear
    linear_token: Annotated[str, _doc("An API key or OAuth token. Else `LINEAR_API_KEY`.")] = ""
    linear_workspaces: Annotated[dict[str, LinearWorkspace], _doc("Tokens by workspace id.")] = {}
    linear_client_id: Annotated[str, _doc("The OAuth client. Else `LINEAR_CLIENT_ID`.")] = ""
    linear_client_secret: Annotated[str, _doc("Its secret. Else `LINEAR_CLIENT_SECRET`.")] = ""
    linear_api_base: Annotated[str, _doc("Linear's API.")] = "https://api.linear.app"
    linear_assignment_trigger: Annotated[
        bool | None, _doc("Whether assigning an issue to us starts it. By default, only for an app's account.")
    ] = None
    linear_review_state: Annotated[str, _doc("The state for an issue whose pull request is open.")] = ""

    # Agents' defaults
    default_models: Annotated[dict[str, str], _doc("A model for each agent, where `model` does not fit it.")] = {}

    # The operator
    notify: Annotated[Names, _doc("Apprise URLs, told once when a person is needed.")] = ()
    healthcheck_url: Annotated[str, _doc("Pinged by each good tick.")] = ""

    # More machines
    executor: Annotated[Literal["local", "temporal"], _doc("Where attempts run.")] = "local"
    temporal_address: Annotated[str, _doc("Temporal's `host:port`.")] = "localhost:7233"
    temporal_namespace: Annotated[str, _doc("Its namespace.")] = "default"
    temporal_api_key: Annotated[str, _doc("Its API key, which turns TLS on. Else `TEMPORAL_API_KEY`.")] = ""
    temporal_tls: Annotated[bool, _doc("Connect with TLS.")] = False
    temporal_tls_ca_path: Annotated[Path | None, _doc("The authority that signed the server's certificate.")] = None
    temporal_tls_cert_path: Annotated[Path | None, _doc("A client certificate.")] = None
    temporal_tls_key_path: Annotated[Path | None, _doc("Its private key.")] = None

    def repository(self, name: str) -> Repository:
        """The entry with that name or slug, or else `owner/repo` with the top level's settings."""
        if entry := self._entries.get(name.casefold()):
            return entry
        return Repository(name=name, slug=name, repository_path=self.workdir_base / name, **self.inherited)

    @cached_property
    def inherited(self) -> dict[str, Any]:
        """The top level's value of each key that a repository has too."""
        return {key: getattr(self, key) for key in Settings.__struct_fields__}

    @cached_property
    def _entries(self) -> dict[str, Repository]:
        return {alias.casefold(): entry for entry in reversed(self.repositories) for alias in (entry.slug, entry.name)}

    def with_state(self, state_dir: Path) -> "Config":
        """For a command that must not touch the daemon's state. The sandbox still hides that."""
        origin = replace(self.origin, hidden=(self.state_dir, *filter(None, [self.log_path])))
        return replace(self, state_dir=state_dir, log_path=None, origin=origin)

    def active_repositories(self) -> list[Repository]:
        """Each repository that the config names, once."""
        named = [*self.repositories, *map(self.repository, self.watched_repos)]
        return list({entry.name: entry for entry in named if entry.is_active}.values())

    def watched(self, forge: str) -> list[Repository]:
        entries = (entry for entry in self.active_repositories() if entry.name not in self.origin.unidentified)
        return [entry for entry in entries if entry.forge == forge and entry.watch_issues]

    @property
    def discovers(self) -> bool:
        return self.watch_issues and not self.watched_repos and not self.repositories

    @property
    def trackers(self) -> list[str]:
        """The trackers to poll: `github`, `gitea`, `local`, `linear` for the top level's login, `linear:WORKSPACE`."""
        watched = [entry.forge for entry in self.active_repositories() if entry.watch_issues]
        linear = [f"linear:{workspace}" for workspace in self.linear_workspaces]
        if self.linear_token or (self.linear_client_secret and not linear):
            linear.append("linear")
        return [*dict.fromkeys([self.forge] if self.discovers else watched), *linear]
