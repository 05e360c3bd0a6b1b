#!/usr/bin/env python3
"""Print the benchmark's main figures as one table."""

from __future__ import annotations

import argparse
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple


class Setting(NamedTuple):
    """How many there are of what a row counts and, for small targets, how they pair with sources."""

    size: int
    shape: str | None = None

    def __str__(self) -> str:
        """Name it for a reader."""
        shapes = {None: "", "one-source": ", one source", "source-each": ", a source each"}
        return f"{self.size:,}{shapes[self.shape]}"


@dataclass(frozen=True)
class Measure:
    """A figure. Its goal bounds the value or, with `versus`, the ratio to LIMIT, TENTH or another measure."""

    name: str
    title: str
    unit: str = ""
    goal: float | None = None
    versus: str | None = None
    # Where the goal holds for only one setting.
    only_at: Setting | None = None


LIMIT = "the limit"
TENTH = "the same measure at a tenth of the size"
PAIRS_MEMORY = Measure("peak_memory_mib", "Peak memory", "MiB", 24, only_at=Setting(1000, "source-each"))
LARGE_MEMORY = replace(PAIRS_MEMORY, goal=128, only_at=Setting(100_000, "one-source"))
MEASURES = [
    Measure("pod_sync_s", "First sync of Pods under three rules", "s", 1.15, LIMIT, Setting(10_000)),
    Measure("pod_first_write_s", "Until its first write", "s"),
    Measure("pod_new_p99_ms", "A new Pod meanwhile, until all three have written, p99", "ms", 250),
    Measure("pod_new_median_ms", "The same, median", "ms"),
    Measure("pod_new_first_rule_p99_ms", "The same, until one has written, p99", "ms"),
    Measure("pod_new_samples", "New Pods in that time"),
    Measure("pod_edit_p99_ms", "One edit meanwhile, p99", "ms", 250),
    Measure("pod_edit_median_ms", "The same, median", "ms"),
    Measure("pod_edit_samples", "Edits in that time"),
    Measure("pod_writes_per_rule", "Writes for each rule and Pod", goal=1),
    Measure("pod_conflicts_percent", "Conflicts", "%", 2),
    Measure("pod_admitted_writes", "Writes to Pods born through admission", goal=0),
    Measure("pod_cpu_per_write_ms", "CPU for each write to a Pod", "ms"),
    Measure("pod_server_cpu_per_write_ms", "The API server's CPU for it", "ms", versus=LIMIT),
    Measure("pod_status_cpu_ms", "CPU for a Pod's status update", "ms", 0.15),
    Measure("pod_status_server_cpu_ms", "The API server's CPU for it", "ms"),
    Measure("pod_status_plans", "Plans for all those updates"),
    Measure("pod_heap_kib", "Heap for each Pod", "KiB", 1.5, only_at=Setting(10_000)),
    Measure("pod_peak_mib", "Peak memory of the installation", "MiB"),
    *(
        Measure(f"{things}_{name}", f"{title}, by the number of {things}", unit, 12, TENTH)
        for things in ("pods", "keys", "rules", "clusters")
        for name, title, unit in (("cpu_ms", "CPU of a first sync", "ms"), ("heap_mib", "Heap that it adds", "MiB"))
    ),
    Measure("tenants_peak_mib", "Tenants: peak memory", "MiB", 64),
    Measure("tenants_peak_files", "Tenants: most open files", goal=100),
    Measure("tenants_rest_cpu_percent", "Tenants: CPU at rest", "% of a core"),
    Measure("crowded_edit_ms", "An administrator's 100 writes beside greedy tenants", "ms", 3, "lone_edit_ms"),
    Measure("crowded_review_ms", "A write with a review beside them", "ms", None, "lone_review_ms"),
    Measure("crowded_peak_mib", "Peak memory with them", "MiB", 256),
    Measure("search_peak_mib", "Peak memory, by the number of random rules at the maxima", "MiB", 256),
    Measure("search_limited_rules", "Those that name a limit"),
    Measure("all_added_cpu_ms", "CPU for a new source under `by: All`", "ms", 12, TENTH),
    Measure("merge_added_cpu_ms", "The same under `Merge`", "ms", 12, TENTH),
    Measure("fleet_first_sync_s", "Fleet: first sync", "s"),
    Measure("fleet_writes_per_target", "Fleet: writes per target", goal=1),
    Measure("fleet_peak_mib", "Fleet: peak memory", "MiB"),
    Measure("fleet_start_s", "Fleet: start-up", "s", 12, TENTH),
    Measure("fleet_heap_per_cluster_mib", "Heap for each cluster, beyond its objects", "MiB", 0.25),
    Measure("fleet_files_per_cluster", "Open files for each cluster", goal=4),
    Measure("fleet_hung_edit_ms", "An edit while a tenth of the clusters hang", "ms", 1.1, "fleet_edit_ms"),
    Measure("fleet_hung_edit_worst_ms", "The slowest of those", "ms"),
    Measure("fleet_hang_reported_s", "Until the rule reports all that hang", "s"),
    Measure("computed_cpu_per_target_ms", "CPU with three expressions", "ms", 1.25, "copied_cpu_per_target_ms"),
    Measure("default_life_cpu_ms", "CPU under the default limit", "ms", 1.1, "unlimited_life_cpu_ms"),
    Measure("default_removal_cpu_ms", "The same for one removal", "ms", None, "unlimited_removal_cpu_ms"),
    Measure("limited_busy_s", "A change under a limit, with busy sources", "s", None, "unlimited_busy_s"),
    Measure("node_status_plans", "Plans for Nodes' status updates under `by: All`", goal=0),
    Measure("node_status_cpu_ms", "CPU for each of those", "ms"),
    Measure("first_sync_s", "First sync of small targets", "s", 1.15, LIMIT, Setting(10_000)),
    Measure("latency_median_ms", "Edit to revision, median", "ms", 1.3, LIMIT),
    Measure("loaded_latency_p99_ms", "The same, p99, during another rule's first sync", "ms", 250),
    Measure("edit_to_last_write_s", "Edit to the last target's write", "s"),
    Measure("first_sync_writes_per_target", "Writes per target, first sync", goal=1),
    Measure("edit_writes_per_target", "Writes per changed target, after an edit", goal=1),
    Measure("restart_writes", "Writes after a restart", goal=0),
    Measure("rest_writes", "Writes at rest", goal=0),
    Measure("restart_s", "Restart, until every target is checked", "s"),
    Measure("cpu_per_target_ms", "CPU per synced target", "ms", 0.5),
    Measure("server_cpu_per_target_ms", "The API server's CPU for it", "ms", versus=LIMIT),
    Measure("rest_cpu_percent", "CPU at rest", "% of a core", 0.5),
    PAIRS_MEMORY,
    Measure("large_objects_peak_mib", "Peak memory, targets of 60 KB", "MiB", 40),
    Measure("large_after_small_peak_mib", "The same, listed after small ones", "MiB", 40),
    Measure("many_rules_watches", "Many rules: watches on their two kinds", goal=2),
    Measure("many_rules_event_cpu_ms", "Many rules: CPU per event, against one", "ms", 1.1, "one_rule_event_cpu_ms"),
    Measure("many_rules_peak_mib", "Many rules: peak memory", "MiB"),
    Measure("churn_full_mib", "Memory with targets that will be deleted", "MiB"),
    Measure("churn_after_mib", "Memory once they are deleted, against before", "MiB", versus="churn_before_mib"),
    Measure("churn_after_heap_mib", "The same, heap only", "MiB", 1.1, "churn_before_heap_mib"),
    Measure("churn_again_heap_mib", "Heap after a second round, against the first", "MiB", 1.1, "churn_after_heap_mib"),
    Measure("create_median_ms", "A create through admission", "ms", 1.15, LIMIT),
    Measure("create_100_rules_median_ms", "The same, with 100 rules of which 3 select it", "ms", 1.15, LIMIT),
    Measure("create_writes", "Writes after those creates", goal=0),
    Measure("loaded_review_p99_ms", "A review during a first sync, p99 at most", "ms", 5),
    Measure("loaded_reviews", "Reviews in that time"),
    Measure("standby_peak_mib", "A standby's peak memory, against the leader's", "MiB", versus="leader_peak_mib"),
    Measure("create_review_cpu_ms", "CPU for the review of a create, by the rules that select it", "ms", 5),
    Measure("wipe_review_cpu_ms", "The same for a write that removes the key of each", "ms", 5),
    Measure("harmless_write_reviews", "Reviews of writes that add keys, or change none", goal=0),
]
NAMED = {measure.name: measure for measure in MEASURES}


def named(*names: str) -> list[Measure]:
    """Look measures up."""
    return [NAMED[name] for name in names]


SUMMARY = {
    "First sync of 10,000 Pods under three rules, against the limit": named("pod_sync_s"),
    "Meanwhile, p99: a new Pod has the keys of all three": named("pod_new_p99_ms"),
    "Meanwhile, p99: one edit reaches its Pod": named("pod_edit_p99_ms"),
    "Writes for each rule and Pod; conflicts": named("pod_writes_per_rule", "pod_conflicts_percent"),
    "Writes to Pods born through admission": named("pod_admitted_writes"),
    "CPU for each write to a Pod; to a small target": named("pod_cpu_per_write_ms", "cpu_per_target_ms"),
    "The API server's CPU for a write to a Pod, against the limit's": named("pod_server_cpu_per_write_ms"),
    "CPU for a status update that concerns no rule": named("pod_status_cpu_ms"),
    "Heap for each Pod": named("pod_heap_kib"),
    "Peak memory, 1,000 small pairs": [PAIRS_MEMORY],
    "Peak memory, 100,000 small targets": [LARGE_MEMORY],
    "300 tenants with four kinds each: memory; open files": named("tenants_peak_mib", "tenants_peak_files"),
    "Beside 20 greedy tenants: 100 writes, against none; memory": named("crowded_edit_ms", "crowded_peak_mib"),
    "Ten times the sources and targets: `by: All`; `Merge`": named("all_added_cpu_ms", "merge_added_cpu_ms"),
    "Ten times the Pods: CPU; heap": named("pods_cpu_ms", "pods_heap_mib"),
    "Ten times the keys: CPU; heap": named("keys_cpu_ms", "keys_heap_mib"),
    "Ten times the rules: CPU; heap": named("rules_cpu_ms", "rules_heap_mib"),
    "Ten times the clusters: CPU; heap; start-up": named("clusters_cpu_ms", "clusters_heap_mib", "fleet_start_s"),
    "Each of 200 clusters, after a restart: heap; open files": named(
        "fleet_heap_per_cluster_mib", "fleet_files_per_cluster"
    ),
    "An edit with 20 of them hung, against none": named("fleet_hung_edit_ms"),
    "CPU for each target with three expressions, against none": named("computed_cpu_per_target_ms"),
    "Plans for 1,000 Nodes' status updates under `by: All`": named("node_status_plans"),
    "A create through admission, against a fixed patch": named("create_median_ms"),
    "The same with 100 rules, of which 3 select it": named("create_100_rules_median_ms"),
    "CPU for a review, 100 rules that all select it: create; wipe": named("create_review_cpu_ms", "wipe_review_cpu_ms"),
    "Reviews of writes that add keys, or change none": named("harmless_write_reviews"),
    "A review during a first sync, p99 at most": named("loaded_review_p99_ms"),
}
CHARTED = named("pod_sync_s", "first_sync_s", "latency_median_ms", "create_median_ms")
COLOURS = {"limit": "#8c959f", "metasync": "#0969da", "kubectl": "#bf8700"}


class Samples:
    """The samples of one or more runs."""

    def __init__(self, paths: list[Path]) -> None:
        """Read files of JSON lines."""
        self.machine: dict[str, Any] = {}
        self.is_shrunk = False
        self.values: defaultdict[tuple[str, str, Setting], list[float]] = defaultdict(list)
        for line in (json.loads(line) for path in paths for line in path.read_text().splitlines()):
            if "machine" in line:
                self.machine = line["machine"]
                self.is_shrunk |= line.get("shrink", 1) > 1
            else:
                setting = Setting(line["targets"], line["shape"])
                self.values[line["measure"], line["client"], setting].append(line["value"])

    def settings(self, measure: Measure) -> list[Setting]:
        """List the settings in which metasync was measured, the largest last."""
        found = [setting for name, client, setting in self.values if (name, client) == (measure.name, "metasync")]
        return sorted(found, key=lambda setting: (setting.size, setting.shape or ""))

    def figure(self, name: str, client: str, setting: Setting) -> float | None:
        """Take the worst of counts and peaks, which must hold every time, and the median of the rest."""
        # A baseline without a shape holds for both.
        values = self.values.get((name, client, setting)) or self.values.get((name, client, Setting(setting.size)))
        if not values:
            return None
        return max(values) if any(word in name for word in ("writes", "plans", "peak")) else median(values)

    def baseline(self, measure: Measure, setting: Setting) -> float | None:
        """Find what a measure is compared with."""
        if measure.versus in (None, LIMIT):
            return self.figure(measure.name, "limit", setting)
        if measure.versus == TENTH:
            return self.figure(measure.name, "metasync", Setting(setting.size // 10))
        return self.figure(str(measure.versus), "metasync", setting)

    def judged(self, measure: Measure, setting: Setting) -> float | None:
        """Give the number that the goal bounds."""
        value, baseline = self.figure(measure.name, "metasync", setting), self.baseline(measure, setting)
        if measure.versus is None:
            return value
        return value / baseline if value is not None and baseline and baseline > 0 else None

    def is_met(self, measure: Measure, setting: Setting) -> bool | None:
        """Tell whether the goal is met, if there is one for this setting and a figure to judge."""
        judged = self.judged(measure, setting)
        applies = measure.only_at in (None, setting, Setting(setting.size)) and not self.is_shrunk
        return judged <= measure.goal if applies and judged is not None and measure.goal is not None else None


def figure(value: float | None, unit: str) -> str:
    """Round to three digits; a count that is nearly whole must not pass for whole."""
    if value is None:
        return ""
    if unit == "ms" and value >= 1000:
        return figure(value / 1000, "s")
    if unit == "%":
        return f"{round(value, 2):g} %"
    digits = 6 if not unit and abs(value - round(value)) < 0.01 else 3
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.{digits}g} {unit}".strip()


def goal(measure: Measure) -> str:
    """Spell out the bound."""
    return f"{measure.goal}x" if measure.versus else figure(measure.goal, measure.unit)


def summary_row(samples: Samples, title: str, measures: list[Measure]) -> list[str]:
    """Make one row of the main table, from each measure's own setting or else its largest."""
    figures = []
    for measure in measures:
        largest = (samples.settings(measure) or [Setting(0)])[-1]
        setting = largest if samples.is_shrunk else measure.only_at or largest
        judged = samples.judged(measure, setting)
        value = figure(samples.figure(measure.name, "metasync", setting), measure.unit)
        if judged is None:
            figures.append("-")
        elif measure.versus == TENTH:
            figures.append(f"{judged:.1f}x")
        else:
            figures.append(f"{judged:.2f}x ({value})" if measure.versus else value)
    return [title, "; ".join(figures)]


def summary(samples: Samples) -> str:
    """Make the table that fits a screen."""
    rows = [summary_row(samples, title, measures) for title, measures in SUMMARY.items()]
    return markdown(["Measure", "Figure"], rows)


def details(samples: Samples) -> str:
    """Make a table of every measure that was taken, in every setting."""
    rows = []
    for listed in MEASURES:
        for index, setting in enumerate(samples.settings(listed)):
            measure = LARGE_MEMORY if listed is PAIRS_MEMORY and setting == LARGE_MEMORY.only_at else listed
            value, kubectl = (samples.figure(measure.name, client, setting) for client in ("metasync", "kubectl"))
            baseline, is_met = samples.baseline(measure, setting), samples.is_met(measure, setting)
            ours, theirs, kubectls = (figure(it, measure.unit) for it in (value, baseline, kubectl))
            ratio = f"{value / baseline:.2f}" if value is not None and baseline else ""
            verdict = "" if is_met is None else f"{goal(measure)}: {'met' if is_met else '**missed**'}"
            earlier = samples.figure(measure.name, "earlier metasync", setting)
            since = f"{value / earlier:.2f} of {figure(earlier, measure.unit)}" if value is not None and earlier else ""
            rows.append(["" if index else measure.title, str(setting), ours, theirs, ratio, since, kubectls, verdict])
    return markdown(["Measure", "Size", "metasync", "Baseline", "Ratio", "Earlier", "kubectl", "Goal, at most"], rows)


def markdown(head: list[str], rows: list[list[str]]) -> str:
    """Lay a table out so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(head, *rows)]
    lines = [head, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(cell.ljust(width) for cell, width in zip(it, widths))} |" for it in lines)


def chart(samples: Samples) -> str:
    """Draw the timings as bars, each in proportion to the limit's time in its setting."""
    left, bar_room, bar_height = 190, 400, 15
    parts, y = [], 8

    def text(x: float, y: float, content: str, style: str = "") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>')

    for measure in CHARTED:
        groups = {}
        for setting in samples.settings(measure):
            medians = {client: samples.figure(measure.name, client, setting) for client in COLOURS}
            if medians["limit"]:
                groups[setting] = {client: value for client, value in medians.items() if value}
        if not groups:
            continue
        longest = max(value / bars["limit"] for bars in groups.values() for value in bars.values())
        y += 22
        text(12, y, f"{measure.title}, in multiples of the limit (shorter is better)", 'font-weight="bold"')
        y += 12
        for setting, bars in groups.items():
            text(left - 10, y + len(bars) * bar_height / 2 + 4, str(setting), 'text-anchor="end"')
            for client, value in bars.items():
                ratio = value / bars["limit"]
                width = ratio / longest * bar_room
                parts.append(f'<rect x="{left}" y="{y}" width="{width:.1f}" height="13" fill="{COLOURS[client]}"/>')
                multiple = "" if client == "limit" else f" ({ratio:.2f}x)"
                text(left + width + 6, y + 11, f"{client} {figure(value, measure.unit)}{multiple}")
                y += bar_height
            y += 10
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 {y}" width="780" font-family="sans-serif"'
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'{head} font-size="12" fill="#1f2328">', background, *parts, "</svg>\n"])


def main() -> None:
    """Print the table, and draw the chart on request."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="+", type=Path, help="output of `make bench`; several files are pooled")
    parser.add_argument("--all", action="store_true", help="first print every measure, in every setting")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw the timings into this file")
    options = parser.parse_args()
    try:
        samples = Samples(options.samples)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the samples: {error}")
    print(", ".join(f"{name}: {value}" for name, value in samples.machine.items()), end="\n\n")
    if options.all:
        print(details(samples), end="\n\n")
    print(summary(samples))
    if samples.is_shrunk:
        print("\nThe populations were shrunk, so they are smaller than the table says, and no goal is judged.")
    if any(name == "given_concurrency" for name, _, _ in samples.values):
        print("\nThe limit's concurrency was not calibrated, so a ratio may flatter metasync.")
    if options.chart:
        options.chart.write_text(chart(samples))


if __name__ == "__main__":
    main()
