#!/usr/bin/env python3
"""Show metasync at work on a throwaway control plane on loopback. No other cluster is touched."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException
from typing import Any

import tools
from control_plane import LOOPBACK, ControlPlane, Server, exit_on_signals, parse_options

REPOSITORY = tools.SCRIPTS.parent
PATIENCE_SECONDS = 90
EXAMPLE = "examples/cost-labels.yaml"
TARGET = "deployment web -n shop"
SHOW_LABELS = f"get {TARGET} --show-labels"
RULE = "csync/cost-labels"


class Demo:
    """A control plane, the operator, and the steps of the tour."""

    def __init__(self, metasync: list[str], cleanup: ExitStack) -> None:
        """Start the control plane; `cleanup` stops it and the operator."""
        self.cleanup = cleanup
        self.kubectl_path = tools.find("kubectl")
        self.plane = ControlPlane(parse_options([]), cleanup)
        self.port = self.plane.reserve_port()
        self.metasync = metasync
        self.command = [*metasync, "run", f"--kubeconfig={self.plane.kubeconfig}", f"--listen={LOOPBACK}:{self.port}"]
        webhook = f"{LOOPBACK}:{self.plane.reserve_port()}"
        self.webhook_flags = [f"--admission-listen={webhook}", f"--admission-url=https://{webhook}"]

    def start_operator(self) -> None:
        """Start the operator, and wait until it is ready."""
        self.operator = Server("metasync", self.command + self.webhook_flags, self.plane.directory)
        self.cleanup.callback(self.operator.kill)
        self.wait("become ready", lambda: self.page("/readyz") is not None)

    def page(self, path: str) -> str | None:
        """Return a page of the operator's own server, if it serves it."""
        try:
            with closing(HTTPConnection(LOOPBACK, self.port, timeout=5)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.read().decode() if response.status == 200 else None
        except (OSError, HTTPException):
            return None

    def wait(self, what: str, condition: Callable[[], bool]) -> None:
        """Wait for the operator to do something."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.operator.process.poll() is not None or time.monotonic() > deadline:
                self.operator.fail(f"did not {what}")
            time.sleep(0.2)

    def kubectl(self, arguments: str, *, with_warnings: bool = False) -> str:
        """Run kubectl, and return what it prints."""
        own = [f"--kubeconfig={self.plane.kubeconfig}", f"--cache-dir={self.plane.directory}/kubectl"]
        command = [str(self.kubectl_path), *own, *shlex.split(arguments)]
        errors = subprocess.STDOUT if with_warnings else None
        done = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, stderr=errors, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{done.stdout}failed: kubectl {arguments}")
        return done.stdout

    def show(self, arguments: str) -> None:
        """Run kubectl for the viewer."""
        print(f"$ kubectl {arguments}")
        print(self.kubectl(arguments, with_warnings=True).rstrip())

    def target(self) -> Any:  # noqa: ANN401 (JSON)
        """Return the metadata of the Deployment."""
        return json.loads(self.kubectl(f"get {TARGET} -o json"))["metadata"]

    def edit_rule(self, spec: dict[str, object]) -> None:
        """Change some fields of the rule, for the viewer."""
        self.show(f"patch {RULE} --type=merge -p {shlex.quote(json.dumps({'spec': spec}))}")

    def reason(self) -> str:
        """Return the reason of the rule's Ready condition."""
        return self.kubectl(f"""get {RULE} -o 'jsonpath={{.status.conditions[?(@.type=="Ready")].reason}}'""")

    def writes(self) -> int:
        """Count the operator's write requests in the API server's audit log."""
        # What follows the last line break is still being written.
        events = map(json.loads, (self.plane.directory / "audit.log").read_text().split("\n")[:-1])
        ours = (event for event in events if event.get("userAgent", "").startswith("metasync/"))
        # A dry run and a review of its own identity store nothing.
        storing = (event for event in ours if not any(it in event["requestURI"] for it in ("dryRun", "reviews")))
        # Only of writes is the arrival logged.
        return sum(event["stage"] == "RequestReceived" for event in storing)

    def install(self) -> None:
        """Install the CRDs and start the operator."""
        self.show("apply -f crds/")
        print(f"$ metasync run {shlex.join(self.webhook_flags)} &")
        self.start_operator()

    def apply_rule(self) -> None:
        """Apply a rule that copies a Namespace's keys to its workloads."""
        self.show("create namespace shop")
        self.show(f"create {TARGET} --image=nginx")
        print(f"$ cat {EXAMPLE}\n{(REPOSITORY / EXAMPLE).read_text().rstrip()}")
        self.show(f"apply -f {EXAMPLE}")
        self.show(f"wait {RULE} --for=condition=Ready")
        self.show(f"wait {RULE} --for=condition=Guarded")

    def sync(self) -> None:
        """Put a label and an annotation on the Namespace, and they reach the Deployment."""
        self.show("label namespace shop team=checkout")
        self.show("annotate namespace shop example.com/owner=ada")
        self.wait("copy the annotation", lambda: "example.com/owner" in self.target().get("annotations", {}))
        self.show(SHOW_LABELS)
        self.show(rf"get {TARGET} -o 'jsonpath={{.metadata.annotations.example\.com/owner}}'")

    def restart(self) -> None:
        """Kill the operator and start it again: it writes nothing."""
        # The status follows a moment later, and stops warning of the patterns that now select a key.
        warnings = f"get {RULE} -o jsonpath={{.status.warnings}}"
        self.wait("update the status", lambda: self.kubectl(warnings).count("selects no key") == 1)
        writes, version = self.writes(), self.target()["resourceVersion"]
        print(f"Before: {writes} writes by metasync in the audit log; the Deployment is at resourceVersion {version}")
        print(f"$ kill -KILL %1; metasync run {shlex.join(self.webhook_flags)} &")
        self.operator.kill()
        self.start_operator()
        self.wait("go through its targets", lambda: 'reason="Synced"} 1' in (self.page("/metrics") or ""))
        after = self.writes(), self.target()["resourceVersion"]
        print("After:  {} writes by metasync in the audit log; the Deployment is at resourceVersion {}".format(*after))
        if after != (writes, version):
            self.operator.fail("wrote after its restart")

    def mistype(self) -> None:
        """Mistype a key in a rule that sets no option: the removal is held."""
        self.synced_version = self.target()["resourceVersion"]
        self.edit_rule({"labels": {"include": ["taem"]}})
        print("Waiting out removalDelay, which is 10s by default. The rule would then take the label away...")
        self.wait("hold the removal", lambda: self.reason() == "LimitExceeded")
        self.show("get csync")
        self.show(f"get {RULE} -o 'jsonpath={{.status.conditions[0].message}}'")
        self.show(f"get {RULE} -o 'jsonpath={{.status.warnings[*]}}'")
        print(f"$ echo n | metasync approve {RULE}", flush=True)
        command = [*self.metasync, "approve", RULE, f"--kubeconfig={self.plane.kubeconfig}"]
        if subprocess.run(command, input="n\n", text=True, check=False).returncode != 1:
            sys.exit("failed: metasync approve")

    def undo(self) -> None:
        """Put the rule right: the hold ends, and the Deployment was never written."""
        self.show(f"apply -f {EXAMPLE}")
        self.wait("end the hold", lambda: self.reason() == "Synced")
        self.show(SHOW_LABELS)
        version = self.target()["resourceVersion"]
        if version != self.synced_version:
            self.operator.fail("wrote to a target that was on hold")
        print(f"The Deployment is still at resourceVersion {version}.")

    def wipe(self) -> None:
        """Wipe the label: the API server stores nothing."""
        wipe = f"label {TARGET} team-"
        version = self.target()["resourceVersion"]
        self.show(wipe)
        self.show(SHOW_LABELS)
        if self.target()["resourceVersion"] != version:
            self.operator.fail("let a wipe through")
        print(f"No revision was stored without the label: the resourceVersion is {version}, as before.")

    def remove(self) -> None:
        """Take the label off the Namespace, and it leaves the Deployment."""
        self.show("label namespace shop team-")
        print("Waiting out removalDelay again, so that a key lost for a moment never goes...")
        self.wait("remove the label", lambda: "team" not in self.target()["labels"])
        self.show(SHOW_LABELS)

    def report(self) -> None:
        """Ask the rule how it is doing."""
        self.kubectl(f"wait {RULE} --for=jsonpath={{.status.targets.synced}}=1")
        self.show("get csync")

    def stay_up(self) -> None:
        """Say how to reach the cluster, and wait for a signal."""
        print("\nThe cluster and the operator stay up until Ctrl-C. It has no nodes or controllers, so no pod starts.")
        print(f"The operator's log is {self.operator.log}. In another terminal:\n")
        print(f"  export KUBECONFIG={shlex.quote(str(self.plane.kubeconfig))}")
        print(f'  export PATH={shlex.quote(str(self.kubectl_path.parent))}:"$PATH"', flush=True)
        signal.pause()


def main() -> None:
    """Run the tour, and stop everything however this program ends."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="stay up afterwards, and print the kubeconfig")
    parser.add_argument("metasync", nargs="+", metavar="METASYNC", help="the command that runs metasync")
    options = parser.parse_args()
    exit_on_signals()
    with ExitStack() as cleanup:
        print("Starting etcd and kube-apiserver on loopback...", flush=True)
        # After the tools are fetched, nothing leaves loopback, which a proxy could not reach.
        for name in tools.KUBEBUILDER_TOOLS:
            tools.find(name)
        for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
            del os.environ[variable]
        demo = Demo(options.metasync, cleanup)
        steps = (
            ("Install the CRDs and start the operator", demo.install),
            ("Apply a rule that copies keys from each Namespace to its workloads", demo.apply_rule),
            ("A label and an annotation arrive", demo.sync),
            ("A crash and a restart write nothing", demo.restart),
            ("A typo in the rule removes nothing, though the rule sets no option", demo.mistype),
            ("Undoing the typo ends the hold", demo.undo),
            ("A wipe bounces off", demo.wipe),
            ("A label that the source loses is removed", demo.remove),
            ("The rule says how it is doing", demo.report),
        )
        for number, (title, step) in enumerate(steps, start=1):
            print(f"\n== {number}. {title}", flush=True)
            step()
        if options.keep:
            demo.stay_up()
    print("\nEverything has been stopped. To keep the cluster up and play with it: make demo KEEP=1")


if __name__ == "__main__":
    main()
