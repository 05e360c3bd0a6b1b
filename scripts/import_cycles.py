#!/usr/bin/env python3
"""Fails if files of src/ import each other in a circle, if a folder imports one that is above it, or if
the engine does I/O."""

from __future__ import annotations

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
# Each may import only those after it.
LAYERS = [
    "cli",
    "operator",
    "admission",
    "preview",
    "report",
    "engine",
    "scheduler",
    "limits",
    "view",
    "fleet",
    "cache",
    "memory",
    "cluster",
    "telemetry",
    "plan",
    "rule",
    "expression",
    "api",
    "object",
]
# The engine, and all that it is made of. Of `cluster`, they use only plain data.
WITHOUT_IO = [layer for layer in LAYERS[LAYERS.index("engine") :] if layer not in ("cluster", "telemetry")]
IO = re.compile(r"tokio|\basync |\bclock::|::now\(\)|\.elapsed\(\)|metrics\(\)|tracing|fastrand::(?!Rng\b)|Rng::new")
DEFINITION = re.compile(
    r"^(?:pub(?:\(\w+\))? )?(?:async )?(?:struct|enum|trait|type|fn|const|static) (\w+)", re.MULTILINE
)


def paths(tree: str) -> Iterator[list[str]]:
    """The paths of a use tree such as `a::{b, c::{d, e}}`."""
    prefixes: list[list[str]] = [[]]
    for word, mark in re.findall(r"([\w:]*)(?: as \w+)?\s*([{},]|$)", tree):
        path = prefixes[-1] + [part for part in word.split("::") if part not in ("", "self")]
        if mark == "{":
            prefixes.append(path)
        elif word:
            yield path
        if mark == "}":
            prefixes.pop()


def defining_file(path: list[str], texts: dict[Path, str]) -> Path | None:
    """Looks through the re-exports of a folder."""
    folder = SOURCE
    for part in path:
        if (folder / f"{part}.rs") in texts:
            return folder / f"{part}.rs"
        if not (folder / part).is_dir():
            inside = (file for file in texts if file.is_relative_to(folder))
            return next((file for file in inside if part in DEFINITION.findall(texts[file])), None)
        folder /= part
    return None


def imports(file: Path, texts: dict[Path, str]) -> set[Path]:
    module = [part for part in file.relative_to(SOURCE).with_suffix("").parts if part != "mod"]
    code = re.sub(r"//.*|^pub use [^;]+;", "", texts[file], flags=re.MULTILINE)
    used = [path for tree in re.findall(r"^use ([^;]+);", code, re.MULTILINE) for path in paths(tree)]
    used += [path.split("::") for path in re.findall(r"\b[a-z_]+(?:::\w+)+", code)]
    roots = {"crate": [], "super": module[:-1]}
    roots |= {child: [*module, child] for child in re.findall(r"^(?:pub )?mod (\w+);", code, re.MULTILINE)}
    found = (defining_file(roots[path[0]] + path[1:], texts) for path in used if path[0] in roots)
    return {other for other in found if other and other != file}


def layer(file: Path) -> int:
    return LAYERS.index(file.relative_to(SOURCE).parts[0])


def main() -> None:
    files = (file for file in sorted(SOURCE.glob("*/**/*.rs")) if "tests" not in str(file.relative_to(SOURCE)))
    texts = {file: file.read_text().split("#[cfg(test)]\nmod tests {")[0] for file in files}
    graph = {file: imports(file, texts) for file in texts}
    for file, others in graph.items():
        if LAYERS[layer(file)] in WITHOUT_IO and (found := IO.search(texts[file])):
            sys.exit(f"{file} has {found[0]}, but is to have no I/O, clock or unseeded random number")
        for other in others:
            if layer(other) < layer(file):
                sys.exit(f"{file} imports {other}, which is above it")
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        sys.exit("these import each other: " + ", ".join(map(str, error.args[1])))


if __name__ == "__main__":
    main()
