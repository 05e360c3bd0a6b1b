#!/usr/bin/env python3
"""Break a copy of the operator on purpose, in one way at a time, and fail unless the simulator notices each."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from breakages import BREAKAGES, Breakage

CHECKOUT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", CHECKOUT / "target")).resolve()
NEEDED = ["Cargo.toml", "Cargo.lock", "README.md", "benches", "crds", "scripts", "src", "tests"]
CARGO_TEST = [os.environ.get("CARGO", "cargo"), "test", "--locked"]
SWITCH = """
fn is_broken(name: &str) -> bool {
    static CHOSEN: std::sync::LazyLock<Option<String>> = std::sync::LazyLock::new(|| std::env::var("BREAKAGE").ok());
    CHOSEN.as_deref() == Some(name)
}
"""


class Judge(NamedTuple):
    """A test that can be run at length."""

    arguments: list[str]
    # Its folder in `target`.
    profile: str
    settings: dict[str, str]
    tries: int


# One breakage can do several kinds of harm, so the first seed that fails may have another verdict.
SIMULATOR = Judge(
    ["--profile", "simulate", "--bin", "metasync"], "simulate", {"SEED": "0", "FAULTS": "50000", "FAILURES": "6"}, 1
)
# Its seeds do not fix the timing.
FAULT_TEST = Judge(["--test", "faults"], "debug", {"FAULTS": "1"}, 3)


def broken_files() -> dict[str, str]:
    """The text of each file that a breakage changes, by its path in the checkout."""
    files = {"src/main.rs": (CHECKOUT / "src/main.rs").read_text() + SWITCH}
    for breakage in BREAKAGES:
        for file, old, new in breakage.substitutions:
            text = files.get(file) or (CHECKOUT / file).read_text()
            if text.count(old) != 1:
                sys.exit(f"{breakage.name}: {file} has {old!r} {text.count(old)} times; update scripts/breakages.py")
            files[file] = text.replace(old, new.replace("BROKEN", f'crate::is_broken("{breakage.name}")'))
    return files


def copy_checkout(copy: Path, profile: str) -> None:
    """The copy has its own target folder, so that no broken binary can pass for the real one."""
    for name in NEEDED:
        if (CHECKOUT / name).is_dir():
            shutil.copytree(CHECKOUT / name, copy / name, copy_function=shutil.copy)
        else:
            shutil.copy(CHECKOUT / name, copy / name)
    (CHECKOUT / ".tools").mkdir(exist_ok=True)
    (copy / ".tools").symlink_to(CHECKOUT / ".tools")
    if (TARGET / profile).is_dir():
        # It saves building the dependencies again.
        shutil.copytree(TARGET / profile, copy / "target" / profile, ignore=shutil.ignore_patterns("incremental"))


def is_caught(breakage: Breakage, judge: Judge, copy: Path) -> bool:
    """Run the copy with this breakage switched on."""
    own = {"CARGO_TARGET_DIR": str(copy / "target"), "BREAKAGE": breakage.name, "SEED": str(breakage.seed)}
    environment = {**os.environ, **own, **judge.settings}
    command = [
        *CARGO_TEST,
        *judge.arguments,
        "--",
        "--include-ignored",
        breakage.scenario or "in_a_long_",
        "--nocapture",
    ]
    log = TARGET / "tmp" / f"breakage-{breakage.name}.log"
    for _ in range(judge.tries):
        with log.open("w") as output:
            ended = subprocess.run(command, cwd=copy, env=environment, stdout=output, stderr=output, check=False)
        verdict = re.search(breakage.verdict, log.read_text(errors="replace")) if ended.returncode else None
        if verdict:
            print(f"{breakage.name}: caught: {' '.join(verdict[0].split())}", flush=True)
            return True
    print(f"{breakage.name}: {'ANOTHER VERDICT' if ended.returncode else 'NOT CAUGHT'}; see {log}", flush=True)
    return False


def main() -> None:
    """Run the breakages that the command line names, or all."""
    known = {breakage.name: breakage for breakage in BREAKAGES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    parser.add_argument("--check", action="store_true", help="only check that each still applies to the source")
    parser.add_argument("--real", action="store_true", help="use the fault test, for those that need no scenario")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no breakage {unknown[0]}")
    files = broken_files()
    if options.check:
        return

    judge = FAULT_TEST if options.real else SIMULATOR
    chosen = [known[name] for name in options.names or known if not (options.real and known[name].scenario)]
    (TARGET / "tmp").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="breakages-", dir=TARGET / "tmp") as folder:
        copy = Path(folder)
        copy_checkout(copy, judge.profile)
        for file, text in files.items():
            (copy / file).write_text(text)
        build = [*CARGO_TEST, *judge.arguments, "--no-run"]
        subprocess.run(build, cwd=copy, env={**os.environ, "CARGO_TARGET_DIR": str(copy / "target")}, check=True)
        missed = [breakage.name for breakage in chosen if not is_caught(breakage, judge, copy)]
    if missed:
        sys.exit(f"missed: {' '.join(missed)}")


if __name__ == "__main__":
    main()
