#!/usr/bin/env python3
"""Run a throwaway Kubernetes control plane on loopback, for the demo, the tests and the benchmarks.

With a COMMAND, run it with KUBECONFIG set to the administrator's, then stop.

Without one, print a line of JSON that describes the control plane, then obey one word per line of standard
input and answer each with the same JSON. kill, start, freeze and thaw act on the API server; compact drops
etcd's history; snapshot copies etcd's data, and restore restarts both servers on that copy. Flags after a
word go to the API server when it next starts. The end of the input stops everything, so no server outlives a
caller that was killed.
"""

from __future__ import annotations

import argparse
import base64
import json
import os
import random
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

import tools

LOOPBACK = "127.0.0.1"
START_SECONDS = 180
# Below the ephemeral range, so that no outgoing connection takes the port of a server that is down.
PORTS = range(20_000, 32_000)
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [
        {"level": "None", "users": ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"]},
        # Tests poll as the administrator, and read /version to mark a place in the log.
        {"level": "Metadata", "nonResourceURLs": ["/version"], "omitStages": ["RequestReceived"]},
        {"level": "None", "users": ["admin"], "verbs": ["get", "list", "watch"]},
        {"level": "Metadata", "verbs": ["get", "list", "watch"], "omitStages": ["RequestReceived"]},
        # A write can be seen before its answer is logged, so its arrival is logged too.
        {"level": "Metadata"},
    ],
}


class Server:
    """A child process that ends with this one, even when this one is killed."""

    def __init__(self, name: str, command: list[str], directory: Path) -> None:
        """Start `command`, logging into `directory`."""
        self.name = name
        self.log = directory / f"{name}.log"
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self.watchdog = subprocess.Popen(
            ["sh", "-c", 'read -r _; kill -KILL "$0"', str(self.process.pid)],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def kill(self) -> None:
        """End the process at once; nothing that it stores is worth a clean stop."""
        for process in (self.watchdog, self.process):
            process.kill()
            process.wait()

    def fail(self, what: str) -> None:
        """Exit with the end of this server's log."""
        tail = self.log.read_text(errors="replace").splitlines()[-20:]
        sys.exit("\n".join([*tail, f"{self.name} {what}"]))


class ControlPlane:
    """etcd, kube-apiserver and, on request, kube-controller-manager and kube-scheduler."""

    def __init__(self, options: argparse.Namespace, cleanup: ExitStack) -> None:
        """Start the servers and wait until they are ready; `cleanup` stops them."""
        self.options = options
        self.cleanup = cleanup
        self.directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="metasync-plane-")))
        # The API server makes this certificate, with its authority, on first start. The key also signs tokens.
        self.certificate = self.directory / "apiserver.crt"
        self.key = self.directory / "apiserver.key"
        self.etcd_port = self.reserve_port()
        self.peer_port = self.reserve_port()
        self.port = self.reserve_port()
        users = ("admin", "system:kube-controller-manager", "system:kube-scheduler")
        self.tokens = {user: secrets.token_hex(16) for user in users}
        self.etcd = self.start_etcd()
        self.start_apiserver()
        self.kubeconfig = self.write_kubeconfig("admin", "kubeconfig")
        if options.controller_manager:
            self.start_controller_manager()
        if options.scheduler:
            self.start_scheduler()

    def reserve_port(self) -> int:
        """Find a free TCP port, and keep other control planes off it by holding the UDP port of that number."""
        for port in random.sample(PORTS, 100):
            claim = self.cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            try:
                claim.bind((LOOPBACK, port))
                socket.create_server((LOOPBACK, port)).close()
            except OSError:
                continue
            return port
        sys.exit("found no free port on loopback")

    def spawn(self, name: str, arguments: list[str]) -> Server:
        """Start a server that stops with the control plane."""
        server = Server(name, [str(tools.find(name)), *arguments], self.directory)
        self.cleanup.callback(server.kill)
        return server

    def start_etcd(self) -> Server:
        """Start etcd; the API server waits for it."""
        client_url, peer_url = (f"http://{LOOPBACK}:{port}" for port in (self.etcd_port, self.peer_port))
        arguments = [
            f"--data-dir={self.directory}/etcd",
            f"--listen-client-urls={client_url}",
            f"--advertise-client-urls={client_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            f"--quota-backend-bytes={8 << 30}",
            "--unsafe-no-fsync",
        ]
        return self.spawn("etcd", arguments)

    def start_apiserver(self) -> None:
        """Start the API server, on the same port and data each time."""
        users = self.directory / "tokens.csv"
        users.write_text("".join(f"{token},{user},{user},system:masters\n" for user, token in self.tokens.items()))
        arguments = [
            f"--etcd-servers=http://{LOOPBACK}:{self.etcd_port}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            f"--cert-dir={self.directory}",
            f"--token-auth-file={users}",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=NodeRestriction",
        ]
        if not self.options.controller_manager:
            # These would wait for controllers: to make each namespace's account, and to lift finalizers.
            arguments.append("--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection")
        if tools.K8S_VERSION.startswith("1.29."):
            # Admission policies are a beta there, and off by default.
            arguments += [
                "--feature-gates=ValidatingAdmissionPolicy=true",
                "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
            ]
        if self.options.audit:
            policy = self.directory / "audit-policy.json"
            policy.write_text(json.dumps(AUDIT_POLICY))
            arguments += [
                f"--audit-policy-file={policy}",
                f"--audit-log-path={self.directory}/audit.log",
                "--audit-log-maxsize=100000",
            ]
        self.apiserver = self.spawn("kube-apiserver", arguments + self.options.apiserver_arg)
        self.wait_for("/readyz", self.apiserver)
        self.wait_for("/api/v1/namespaces/default", self.apiserver)

    def start_controller_manager(self) -> None:
        """Start the built-in controllers."""
        arguments = [
            f"--kubeconfig={self.write_kubeconfig('system:kube-controller-manager', 'controller-manager.kubeconfig')}",
            f"--service-account-private-key-file={self.key}",
            f"--root-ca-file={self.certificate}",
            f"--flex-volume-plugin-dir={self.directory}/volume-plugins",
            "--secure-port=0",
            "--leader-elect=false",
        ]
        server = self.spawn("kube-controller-manager", arguments + self.options.controller_manager_arg)
        self.wait_for("/api/v1/namespaces/default/serviceaccounts/default", server)

    def start_scheduler(self) -> None:
        """Start the scheduler. Pods wait for it, so nothing else has to."""
        kubeconfig = self.write_kubeconfig("system:kube-scheduler", "scheduler.kubeconfig")
        self.spawn("kube-scheduler", [f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false"])

    def write_kubeconfig(self, user: str, file_name: str) -> Path:
        """Write a kubeconfig that holds its credentials inline."""
        cluster = {
            "server": f"https://{LOOPBACK}:{self.port}",
            "certificate-authority-data": base64.b64encode(self.certificate.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            "current-context": "local",
        }
        path = self.directory / file_name
        path.write_text(json.dumps(config))
        return path

    def wait_for(self, path: str, server: Server) -> None:
        """Wait until the API server serves `path`, which takes `server` being up."""
        deadline = time.monotonic() + START_SECONDS
        while not self.serves(path):
            for needed in (self.etcd, server):
                if needed.process.poll() is not None:
                    needed.fail("exited")
            if time.monotonic() > deadline:
                server.fail(f"was not ready after {START_SECONDS} s")
            time.sleep(0.1)

    def serves(self, path: str) -> bool:
        """Tell whether a GET of `path` succeeds."""
        try:
            context = ssl.create_default_context(cafile=self.certificate)
            # Python 3.13 asks for extensions that the API server's own certificate lacks.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            with closing(HTTPSConnection(LOOPBACK, self.port, context=context, timeout=5)) as connection:
                connection.request("GET", path, headers={"Authorization": f"Bearer {self.tokens['admin']}"})
                return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False

    def call_etcd(self, method: str, request: dict[str, Any]) -> dict[str, Any]:
        """Call etcd's key-value service through its JSON gateway."""
        with closing(HTTPConnection(LOOPBACK, self.etcd_port, timeout=60)) as connection:
            connection.request("POST", f"/v3/kv/{method}", json.dumps(request))
            answer: dict[str, Any] = json.load(connection.getresponse())
        if "error" in answer:
            sys.exit(f"etcd refused {method}: {answer['error']}")
        return answer

    def compact(self) -> None:
        """Drop all history. A write comes first, because etcd refuses to compact one revision twice."""
        written = self.call_etcd("put", {"key": base64.b64encode(b"compacted").decode()})
        self.call_etcd("compaction", {"revision": written["header"]["revision"]})

    def snapshot(self) -> None:
        """Copy etcd's data while it stands still, which gives what a crash would have left."""
        shutil.rmtree(self.directory / "snapshot", ignore_errors=True)
        self.etcd.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.etcd.process.pid, os.WUNTRACED)
        shutil.copytree(self.directory / "etcd", self.directory / "snapshot", ignore=shutil.ignore_patterns("*.tmp"))
        self.etcd.process.send_signal(signal.SIGCONT)

    def restore(self) -> None:
        """Go back to the snapshot, revision and all. The slow steps stay outside the break, to keep it short."""
        data, incoming, outgoing = (self.directory / name for name in ("etcd", "incoming", "outgoing"))
        shutil.copytree(self.directory / "snapshot", incoming)
        self.apiserver.kill()
        self.etcd.kill()
        data.rename(outgoing)
        incoming.rename(data)
        self.etcd = self.start_etcd()
        self.start_apiserver()
        shutil.rmtree(outgoing)

    def describe(self) -> str:
        """Say where things are, as a line of JSON."""
        return json.dumps(
            {
                "directory": str(self.directory),
                "kubeconfig": str(self.kubeconfig),
                "apiserverPid": self.apiserver.process.pid,
                "etcdPid": self.etcd.process.pid,
                "etcdUrl": f"http://{LOOPBACK}:{self.etcd_port}",
            }
        )

    def obey(self) -> None:
        """Carry out the words on standard input until it ends."""
        actions = {
            "kill": lambda: self.apiserver.kill(),  # noqa: PLW0108 (the server changes with each start)
            "start": self.start_apiserver,
            "freeze": lambda: self.apiserver.process.send_signal(signal.SIGSTOP),
            "thaw": lambda: self.apiserver.process.send_signal(signal.SIGCONT),
            "compact": self.compact,
            "snapshot": self.snapshot,
            "restore": self.restore,
        }
        print(self.describe(), flush=True)
        for line in sys.stdin:
            word, *flags = line.split()
            self.options.apiserver_arg += flags
            actions[word]()
            print(self.describe(), flush=True)

    def run(self, command: list[str]) -> int:
        """Run a command against this control plane, and let it clean up if we are told to stop."""
        with subprocess.Popen(command, env={**os.environ, "KUBECONFIG": str(self.kubeconfig)}) as process:
            try:
                return process.wait()
            finally:
                process.terminate()


def exit_on_signals() -> None:
    """Make a signal to stop an ordinary exit, which cleans up."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))


def parse_options(arguments: list[str]) -> argparse.Namespace:
    """Return the options of a control plane, with their defaults."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-audit", dest="audit", action="store_false", help="keep no audit.log by the kubeconfig")
    parser.add_argument("--controller-manager", action="store_true", help="also run kube-controller-manager")
    parser.add_argument("--scheduler", action="store_true", help="also run kube-scheduler")
    for server in ("apiserver", "controller-manager"):
        parser.add_argument(f"--{server}-arg", action="append", default=[], metavar="FLAG", help="pass on a flag")
    parser.add_argument("command", nargs="*", metavar="COMMAND")
    return parser.parse_args(arguments)


def main() -> int:
    """Start the control plane, and stop it however this program ends."""
    options = parse_options(sys.argv[1:])
    exit_on_signals()
    with ExitStack() as cleanup:
        plane = ControlPlane(options, cleanup)
        if options.command:
            return plane.run(options.command)
        plane.obey()
        return 0


if __name__ == "__main__":
    sys.exit(main())
