"""`helm test`: the webserver at the URL answers, the named locations have loaded, and the daemon is healthy."""

import json
import sys
import time
import urllib.request

PATIENCE_SECONDS = 120
QUERY = """{
  workspaceOrError { ... on Workspace { locationEntries {
    name locationOrLoadError { __typename ... on PythonError { message } }
  } } }
  instance { daemonHealth { allDaemonStatuses { daemonType required healthy } } }
}"""


def problems(url: str, locations: list[str]) -> list[str]:
    request = urllib.request.Request(url, json.dumps({"query": QUERY}).encode(), {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            data = json.load(response)["data"]
    except OSError as error:
        return [f"The webserver does not answer: {error}"]
    if not data:
        return ["The webserver cannot read Dagster's database."]

    found = []
    entries = data["workspaceOrError"].get("locationEntries", [])
    loaded = {entry["name"]: entry["locationOrLoadError"] for entry in entries}
    for name in locations:
        state = loaded.get(name) or {"message": "it is not in the workspace"}
        if state.get("__typename") != "RepositoryLocation":
            found.append(f"Location {name} has not loaded: {state['message'].strip()}")
    for daemon in data["instance"]["daemonHealth"]["allDaemonStatuses"]:
        if daemon["required"] and not daemon["healthy"]:
            found.append(f"The {daemon['daemonType']} daemon is not healthy.")
    return found


def main(url: str, *locations: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while found := problems(url, list(locations)):
        if time.monotonic() > deadline:
            sys.exit("\n".join(found))
        time.sleep(2)
    print(f"The daemon is healthy, and these locations have loaded: {', '.join(locations)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
