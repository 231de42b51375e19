"""The agent's `mcp__linear`: an MCP server on stdio that answers from a snapshot of one issue, and holds no token.

    python -I -S snapshot_server.py SNAPSHOT.json COMMENTS.jsonl

It runs inside the sandbox, where our package is out of sight, so it imports only the standard library. The snapshot is
a `model.Brief`. Each comment that it takes is appended to the second file as a JSON string, for the daemon to vet.
"""

import json
import sys
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

_VERSIONS = ("2025-06-18", "2025-11-25", "2025-03-26", "2024-11-05")  # the first is offered to any other client
_PRIORITIES = {0: "Urgent", 1: "High", 2: "Medium", 3: "Low"}
_RELATIONS = {"blocked_by": "blockedBy", "blocks": "blocks", "related": "relatedTo"}
_ISSUE = "An identifier such as ENG-7. The issue being worked on by default."
_COMMENT = "Comment on the issue being worked on. The comment is posted when the run ends."
_TOOLS = {
    "get_issue": ("Read the issue being worked on, or its parent, a sub-issue or a related issue.", {"id": _ISSUE}),
    "list_issues": (
        "List the issue being worked on, its parent, its sub-issues and its related issues.",
        {"parentId": "Only the sub-issues of this one.", "query": "Only those with this in the title or description."},
    ),
    "list_comments": ("Read the thread of the issue being worked on, oldest first.", {"issueId": _ISSUE}),
    "create_comment": (_COMMENT, {"issueId": _ISSUE, "body": "Markdown."}),
    "save_comment": (_COMMENT, {"issueId": _ISSUE, "body": "Markdown."}),  # Linear's server has had both names
}


class Refusal(Exception):
    """Told to the model, which can then try something else."""


class Snapshot:
    def __init__(self, brief: Json, outbox: str) -> None:
        self._brief = brief
        self._outbox = outbox
        self._name: str = brief["ref"]["name"]
        self._related: list[Json] = brief.get("related", [])

    def get_issue(self, arguments: Json) -> Json:
        wanted = self._identifier(arguments.get("id"))
        for issue in self._issues():
            if issue["identifier"].upper() == wanted.upper():
                return issue
        raise Refusal(f"{wanted} is not in this snapshot. Call list_issues for those that are.")

    def list_issues(self, arguments: Json) -> Json:
        words = arguments.get("query", "").casefold()
        issues = [issue for issue in self._issues() if words in f"{issue['title']}\n{issue['description']}".casefold()]
        if parent := arguments.get("parentId"):
            issues = [issue for issue in issues if issue.get("parentId") == self._identifier(parent)]
        return {"issues": issues}

    def list_comments(self, arguments: Json) -> Json:
        self._require_own(arguments.get("issueId"))
        comments = [
            {
                "id": comment["id"],
                "author": "you" if comment.get("ours") else _called(comment["by"]),
                "createdAt": datetime.fromtimestamp(comment["at"], UTC).isoformat(timespec="seconds"),
                "body": comment["body"],
                "trusted": comment["id"] in self._brief.get("trusted", ()),
            }
            for comment in self._brief.get("comments", ())
        ]
        return {"comments": comments, "leftOut": self._brief.get("left_out", 0)}

    def create_comment(self, arguments: Json) -> Json:
        self._require_own(arguments.get("issueId"))
        if not arguments.get("body", "").strip():
            raise Refusal("A comment needs a body.")
        with open(self._outbox, "a", encoding="ascii") as outbox:
            outbox.write(json.dumps(arguments["body"]) + "\n")
        return {"success": True, "note": f"It will be posted on {self._name} when this run ends."}

    save_comment = create_comment

    def _identifier(self, given: str | None) -> str:
        own = not given or given in self._brief["ref"].values() or given.upper() == self._name.upper()
        return self._name if own else str(given)

    def _require_own(self, given: str | None) -> None:
        if self._identifier(given) != self._name:
            raise Refusal(f"Only the comments of {self._name} can be read or added to.")

    def _issues(self) -> list[Json]:
        own = {
            "id": self._brief["ref"]["id"],
            "identifier": self._name,
            "url": self._brief["ref"].get("url", ""),
            "title": self._brief["title"],
            "description": self._brief.get("body", ""),
            "status": self._brief.get("state", ""),
            "priority": _PRIORITIES.get(self._brief.get("priority", -1), "No priority"),
            "labels": self._brief.get("labels", []),
            "parentId": next(iter(self._names("parent")), None),
            "children": self._names("child"),
            "relations": {theirs: self._names(ours) for ours, theirs in _RELATIONS.items()},
        }
        others = [
            {
                "identifier": other["name"],
                "title": other.get("title", ""),
                "description": other.get("body", ""),
                "status": "Open" if other.get("open", True) else "Closed",
                "relation": other["relation"],
                "parentId": self._name if other["relation"] == "child" else None,
            }
            for other in self._related
        ]
        return [own, *others]

    def _names(self, relation: str) -> list[str]:
        return [other["name"] for other in self._related if other["relation"] == relation]


def _called(person: Json | None) -> str:
    return (person and (person.get("name") or person["login"])) or "unknown"


def _described(name: str) -> Json:
    description, fields = _TOOLS[name]
    schema = {
        "type": "object",
        "properties": {field: {"type": "string", "description": text} for field, text in fields.items()},
        "required": [field for field in fields if field == "body"],
    }
    return {"name": name, "description": description, "inputSchema": schema}


def _call(snapshot: Snapshot, name: str, given: Json) -> Json:
    arguments = {field: given[field] for field in _TOOLS[name][1] if given.get(field) is not None}
    try:
        if not all(isinstance(value, str) for value in arguments.values()):
            raise Refusal("Every argument is a string.")
        text = json.dumps(getattr(snapshot, name)(arguments), ensure_ascii=False)
    except Refusal as refusal:
        return {"content": [{"type": "text", "text": str(refusal)}], "isError": True}
    return {"content": [{"type": "text", "text": text}]}


def _reply(snapshot: Snapshot, request: Json) -> Json:
    match request:
        case {"method": "initialize", "params": {"protocolVersion": theirs}}:
            version = theirs if theirs in _VERSIONS else _VERSIONS[0]
            server = {"name": "linear", "version": "1"}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}}
        case {"method": "ping"}:
            return {"result": {}}
        case {"method": "tools/list"}:
            return {"result": {"tools": [_described(name) for name in _TOOLS]}}
        case {"method": "tools/call", "params": {"name": str(name)} as params} if name in _TOOLS:
            given = params.get("arguments")
            return {"result": _call(snapshot, name, given if isinstance(given, dict) else {})}
        case {"method": "tools/call"}:
            return {"error": {"code": -32602, "message": f"The tools are {', '.join(_TOOLS)}."}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def main(snapshot_path: str, outbox: str) -> None:
    with open(snapshot_path, "rb") as file:
        snapshot = Snapshot(json.load(file), outbox)
    for line in filter(bytes.strip, sys.stdin.buffer):
        try:
            request = json.loads(line)
        except ValueError:
            reply = {"id": None, "error": {"code": -32700, "message": "Parse error"}}
        else:
            if not isinstance(request, dict) or "id" not in request:  # a notification gets no reply
                continue
            reply = {"id": request["id"], **_reply(snapshot, request)}
        print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
