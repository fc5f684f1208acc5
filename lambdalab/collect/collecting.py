"""The steps of `collect` in order: settings, metrics and logs. Each is saved when done, so a run can carry on."""

import gzip
import hashlib
import json
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lambdalab.aws import cfn
from lambdalab.collect import logs, metrics
from lambdalab.collect.client import Aws, CallFailed
from lambdalab.collect.folder import LOGS_FOLDER, METRICS_FILE, TEMPLATE_FILE, OutputFolder
from lambdalab.collect.inventory import Inventory, unread
from lambdalab.collect.period import DAY_S, TimeRange, choose_period, iso_time
from lambdalab.collect.series import Series
from lambdalab.collect.template import FunctionChoice, read_application
from lambdalab.support.errors import InputError
from lambdalab.support.formats import counted, some_of
from lambdalab.support.progress import progress

ASK_ABOVE_USD = 0.05
_THREADS = 4  # a page of a log can take seconds, so one thread would stay far below even our own rate
_PLAN_FILE = "plan.json"
_NAMED_IN_SUMMARY = 3

Unread = dict[str, Any]


def collect(
    aws: Aws, selection: FunctionChoice, since: str, until: str | None, output: Path, approve: Callable[[float], None]
) -> str:
    """Write the folder, and return what to tell the user. `approve` gets the price in dollars, and raises to refuse."""
    folder = OutputFolder(output)
    plan = _plan(aws, selection, since, until, folder)
    template, period, groups = plan["template"], TimeRange(*plan["period"]), plan["series"]
    resources = template["Resources"]
    functions = {name: one["Properties"] for name, one in resources.items() if one["Type"] == f"AWS::{cfn.FUNCTION}"}
    groups_left = [group for group in groups if not (folder.work / _series_file(group[0]["Resource"])).exists()]
    logs_left = [name for name, function in functions.items() if not (folder.work / _log_file(function)).exists()]
    most_usd = sum(metrics.most_usd(group, period) for group in groups_left) + logs.MOST_USD * len(logs_left)
    if most_usd > ASK_ABOVE_USD:
        approve(most_usd)

    def save_series(group: list[Series]) -> list[Unread]:
        resource = group[0]["Resource"]
        try:
            found = metrics.fetch_series(aws, group, period)
        except CallFailed as failure:
            return [unread(resource, f"The metrics of {resource}", failure, "metrics")]
        folder.save(_series_file(resource), json.dumps(found).encode())
        return []

    def save_log(name: str) -> list[Unread]:
        own = folder.load(_series_file(name)) or ()
        invocations = next((series for series in own if series["MetricName"] == "Invocations"), None)
        try:
            text, failure = logs.fetch_log(aws, functions[name], period, invocations)
        except CallFailed as error:
            text, failure = "", error
        if text or not failure:
            folder.save(_log_file(functions[name]), gzip.compress(text.encode(), 6, mtime=0) if text else b"")
        what = f"{'Part of the' if text else 'The'} log of {name}"
        return [unread(name, what, failure, "logs")] if failure else []

    facts = template["Metadata"]["lambdalab"]
    facts |= {"Since": iso_time(1000 * period.since_s), "Until": iso_time(1000 * period.until_s)}
    facts["Unread"] += _run_all(aws, save_series, groups_left, "Reading metrics")
    facts["Unread"] += _run_all(aws, save_log, logs_left, "Reading logs")
    facts["Unread"] += _join_series(folder, groups)
    folder.save(TEMPLATE_FILE, json.dumps(template, indent=1).encode())
    folder.publish()
    return "\n".join(_summary(output, functions, facts))


def _plan(aws: Aws, selection: FunctionChoice, since: str, until: str | None, folder: OutputFolder) -> dict[str, Any]:
    """The settings and what else to fetch: from an unfinished run of the same command in the last day, or anew."""
    period = choose_period(since, until, time.time())
    try:
        _, partition, _, _, account, *_ = aws.call("sts", "GetCallerIdentity")["Arn"].split(":")
    except CallFailed as failure:
        raise InputError(f"AWS cannot be reached in {aws.region}: {failure}; check the Region and network") from None
    command = [account, aws.region, *selection, since, until]
    plan = folder.load(_PLAN_FILE)
    if plan and plan["command"] == command and time.time() - plan["made_s"] < DAY_S:
        return plan
    inventory = Inventory(aws, partition, account)
    template = read_application(inventory, selection)
    plan = {"command": command, "made_s": time.time(), "period": period, "template": template}
    plan["series"] = metrics.wanted_series(inventory)
    folder.start_afresh()
    folder.save(_PLAN_FILE, json.dumps(plan).encode())
    return plan


def _series_file(resource: str) -> str:
    """Some file systems would take the ids `Orders` and `orders` for one name."""
    return hashlib.sha256(resource.encode()).hexdigest()


def _log_file(function: dict[str, Any]) -> str:
    return f"{LOGS_FOLDER}/{function['FunctionName']}.log.gz"


def _run_all(aws: Aws, step: Callable[[Any], list[Unread]], subjects: list[Any], description: str) -> list[Unread]:
    missing: list[Unread] = []
    with progress(len(subjects), description, " resources") as bar, ThreadPoolExecutor(_THREADS) as pool:
        try:
            for own in pool.map(step, subjects):
                missing += own
                bar.update()
        except BaseException:
            aws.stopping.set()
            raise
    return missing


def _join_series(folder: OutputFolder, groups: list[list[Series]]) -> list[Unread]:
    """Write all the series as one document, holding one resource's at a time. Returns those that are missing."""
    missing, separator = [], "\n"
    with (folder.work / METRICS_FILE).open("w", encoding="utf-8") as file:
        file.write('{"MetricDataResults": [')
        for group in groups:
            resource = group[0]["Resource"]
            found = folder.load(_series_file(resource))
            for series in found or ():
                file.write(separator + json.dumps(series, separators=(",", ":")))
                separator = ",\n"
            if found is not None and len(found) < len(group):
                missing.append(unread(resource, f"Some metrics of {resource}", "CloudWatch withheld them", "metrics"))
        file.write("\n]}\n")
    return missing


def _summary(output: Path, functions: dict[str, Any], facts: dict[str, Any]) -> Iterator[str]:
    period = " to ".join(facts[end][:16].replace("T", " ") for end in ("Since", "Until"))
    yield f"Collected {counted(len(functions), 'function')} in {facts['Region']}, from {period} UTC."
    yield f"Next: lambdalab fit {shlex.quote(str(output))} -o app.toml"
    if sampled := [name for name, function in functions.items() if _is_sample(output / _log_file(function))]:
        yield f"Logs that are a sample of the period: {some_of(sampled, _NAMED_IN_SUMMARY)}."
    by_cause = defaultdict(list)
    for one in facts["Unread"]:
        by_cause[one["Why"]].append(one["What"][0].lower() + one["What"][1:])
    for cause, subjects in by_cause.items():
        yield f"Unknown, because {cause}: {some_of(dict.fromkeys(subjects), _NAMED_IN_SUMMARY)}."
    if any(cause.endswith("was denied") for cause in by_cause):
        yield "`lambdalab collect --policy` prints the permissions to ask for."


def _is_sample(log: Path) -> bool:
    if not log.exists():
        return False
    with gzip.open(log) as file:
        return file.readline().startswith(b"SAMPLE ")
