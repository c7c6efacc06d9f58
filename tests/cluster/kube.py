"""kubectl and helm, aimed at the tests' namespace, and waiting for a condition."""

import json
import subprocess
import time

NAMESPACE = "assay"
PATIENCE = 300  # seconds; only a failing test waits this long


def _run(command, stdin, check):
    result = subprocess.run(command, input=stdin, capture_output=True, timeout=2 * PATIENCE, check=False)
    output = (result.stdout + result.stderr).decode(errors="replace")
    assert not (check and result.returncode), f"{' '.join(map(str, command))}\n{output}"
    return result


def kubectl_bytes(*args, stdin=b"", check=True):
    return _run(["kubectl", "--namespace", NAMESPACE, *args], stdin, check)


def kubectl(*args, stdin="", check=True):
    return kubectl_bytes(*args, stdin=stdin.encode(), check=check).stdout.decode().strip()


def helm(*args, values=None):
    options = [] if values is None else ["--values", "-"]
    command = ["helm", "--namespace", NAMESPACE, *args, *options, "--timeout", f"{PATIENCE}s"]
    return _run(command, json.dumps(values).encode(), check=True).stdout.decode()


def get(kind, *args):
    found = json.loads(kubectl("get", kind, *args, "--output", "json"))
    return found.get("items", found)


def pods(selector):
    """Those that are not being deleted."""
    return [pod for pod in get("pods", "--selector", selector) if "deletionTimestamp" not in pod["metadata"]]


def await_rollout(*workloads):
    for workload in workloads:
        kubectl("rollout", "status", workload, "--timeout", f"{PATIENCE}s")


def eventually(what, condition):
    """The first true value of `condition`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what}."
        time.sleep(1)
    return value


def state_of_the_cluster():
    """For the report of a failed test."""
    parts = [kubectl("get", "pods,jobs", check=False)]
    parts.append(kubectl("get", "events", "--field-selector", "type=Warning", check=False))
    for pod in kubectl("get", "pods", "--sort-by", ".metadata.creationTimestamp", "-o", "name", check=False).split():
        log = kubectl("logs", pod, "--all-containers", "--tail", "25", check=False)
        parts.append(f"--- {pod}\n" + "\n".join(line[:400] for line in log.splitlines()))
    return "\n\n".join(parts)
