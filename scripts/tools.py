#!/usr/bin/env python3
"""Print the path of each named tool, first fetching its pinned version from conda-forge into .tools/.

K8S_VERSION picks the Kubernetes release. KUBEBUILDER_ASSETS names a folder whose tools are used instead;
it must hold etcd, kube-apiserver and kubectl. conda-forge lacks promtool, which comes from PATH or else from
Debian's prometheus package.
"""

from __future__ import annotations

import argparse
import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
TOOLS_DIRECTORY = SCRIPTS.parent / ".tools"
K8S_VERSION = os.environ.get("K8S_VERSION") or "1.34.3"
RATTLER = "py-rattler==0.30.0"
KUBEBUILDER_TOOLS = ("etcd", "kube-apiserver", "kubectl")


@dataclass(frozen=True)
class Tool:
    """A program, and the conda package that holds it."""

    package: str
    version: str
    program: str


TOOLS = {
    "etcd": Tool("etcd", "3.4.16", "etcd"),
    "kube-apiserver": Tool("kubernetes-server", K8S_VERSION, "kube-apiserver"),
    "kube-controller-manager": Tool("kubernetes-server", K8S_VERSION, "kube-controller-manager"),
    "kube-scheduler": Tool("kubernetes-server", K8S_VERSION, "kube-scheduler"),
    "kubelet": Tool("kubernetes-node", K8S_VERSION, "kubelet"),
    "kubectl": Tool("kubernetes-client", K8S_VERSION, "kubectl"),
    "helm": Tool("kubernetes-helm", "4.2.0", "helm"),
    "helm3": Tool("kubernetes-helm", "3.19.0", "helm"),
    "jq": Tool("jq", "1.8.2", "jq"),
    "shellcheck": Tool("shellcheck", "0.11.0", "shellcheck"),
    "ruff": Tool("ruff", "0.16.9", "ruff"),
    "mypy": Tool("mypy", "2.3.0", "mypy"),
}


def find(name: str) -> Path:
    """Return the path of a tool, fetching it if need be."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        supplied = Path(assets).absolute() / name
        if supplied.is_file():
            return supplied
        if name in KUBEBUILDER_TOOLS:
            sys.exit(f"KUBEBUILDER_ASSETS is set, but there is no {supplied}")
    if name == "promtool":
        installed = shutil.which(name)
        return Path(installed) if installed else fetch_once("prometheus", unpack_debian) / "usr/bin/promtool"
    tool = TOOLS[name]
    return fetch_once(f"{tool.package}=={tool.version}", install) / "bin" / tool.program


def fetch_once(spec: str, fetch: Callable[[str, Path], None]) -> Path:
    """Return the folder of a package, calling `fetch` to fill it the first time."""
    prefix = TOOLS_DIRECTORY / spec.replace("==", "-")
    complete = prefix / ".complete"
    if not complete.exists():
        TOOLS_DIRECTORY.mkdir(exist_ok=True)
        # Tests that run side by side ask for the same tools.
        with (TOOLS_DIRECTORY / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Fetching {spec}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                fetch(spec, prefix)
                complete.touch()
    return prefix


def unpack_debian(package: str, prefix: Path) -> None:
    """Unpack one of Debian's packages; installing it would start its server."""
    prefix.mkdir()
    run("env", f"--chdir={prefix}", "apt-get", "download", package)
    run("dpkg", "--extract", next(prefix.glob("*.deb")), prefix)


def install(spec: str, prefix: Path) -> None:
    """Make a conda environment that holds one package."""
    if shutil.which("micromamba"):
        run("micromamba", "create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "-p", prefix, spec)
        return
    venv = TOOLS_DIRECTORY / "rattler"
    if not (venv / "bin/pip").exists():
        run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--quiet", RATTLER)
    run(venv / "bin/python", SCRIPTS / "rattler_install.py", prefix, spec)


def run(*command: str | Path) -> None:
    """Run one step of an installation, keeping standard output free for the paths."""
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")


def main() -> None:
    """Print the paths."""
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*TOOLS, "promtool"]
    parser.add_argument("names", nargs="+", choices=names, metavar="TOOL", help=", ".join(names))
    for name in parser.parse_args().names:
        print(find(name))


if __name__ == "__main__":
    main()
