"""`fit` and `report` on a week of a large stack, at the sizes that `collect` writes."""

import gzip
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import lambdalab as ll
from benchmarks.commands import _run
from benchmarks.figures import Figure
from lambdalab.collect.simulated import write_collected

WEEK_S, FUNCTIONS, RATE_PER_S = 7 * 86_400, 40, 2
_SOURCE = """
Transform: AWS::Serverless-2016-10-31
Globals: {Function: {Runtime: python3.13, Handler: app.handler, CodeUri: ., MemorySize: 1024, Timeout: 20}}
Resources:
  ApiOfService:
    Type: AWS::Serverless::Function
    Properties:
      Policies: [SQSSendMessagePolicy: {QueueName: !GetAtt QueueOfService.QueueName}]
      Events: {Post: {Type: HttpApi, Properties: {Path: /OfService, Method: post}}}
  QueueOfService: {Type: AWS::SQS::Queue, Properties: {VisibilityTimeout: 120}}
  WorkerOfService:
    Type: AWS::Serverless::Function
    Properties:
      Events: {Work: {Type: SQS, Properties: {Queue: !GetAtt QueueOfService.Arn, BatchSize: 1}}}
"""


def write_week(folder: Path, services: int) -> None:
    """One service of an API and its queue's worker is simulated, with a slow half hour. The others are copies of it."""
    usual = {"memory_mb": 1_024, "timeout_s": 20, "init_s": 0.4, "memory_used_mb": 120, "error_rate": 0.001}
    api = {"traffic": ll.Daily(rate_per_s=RATE_PER_S), "steps": [ll.Step(sends="WorkerOfService")]}
    worker = {"trigger": ll.SQS(batch_size=1, visibility_timeout_s=120)}
    functions = {
        "ApiOfService": usual | api | {"duration_s": ll.LogNormal(median=0.1, p99=0.4)},
        "WorkerOfService": usual | worker | {"duration_s": ll.LogNormal(median=0.5, p99=2)},
    }
    slow = ll.Change(at_s=WEEK_S / 2, until_s=WEEK_S / 2 + 1_800, set={"WorkerOfService.duration_s": 10})
    (source := folder / "week.yaml").write_text(_SOURCE)
    week = ll.Scenario(functions=functions, changes=[slow], horizon_s=WEEK_S)
    write_collected(ll.simulate(week, record=True, progress=False), source, folder)

    def copies(text: str) -> list[str]:
        return [text.replace("OfService", f"Of{number}") for number in range(services)]

    for log in list((folder / "logs").iterdir()):
        for number, text in enumerate(copies(gzip.decompress(log.read_bytes()).decode())):
            own_ids = re.sub("RequestId: ..", f"RequestId: {number:02x}", text)
            log.with_name(copies(log.name)[number]).write_bytes(gzip.compress(own_ids.encode(), 1))
        log.unlink()
    series = json.dumps(json.loads((folder / "metrics.json").read_text())["MetricDataResults"], separators=(",", ":"))
    (folder / "metrics.json").write_text('{"MetricDataResults": [' + ",".join(copies(series[1:-1])) + "]}")
    template, *others = map(json.loads, copies((folder / "template.json").read_text()))
    for other in others:
        template["Resources"] |= other["Resources"]
        template["Metadata"]["lambdalab"]["LastModified"] |= other["Metadata"]["lambdalab"]["LastModified"]
    (folder / "template.json").write_text(json.dumps(template, indent=1))


def measure(scale: float) -> Iterator[Figure]:
    services = max(round(FUNCTIONS * scale / 2), 1)
    with tempfile.TemporaryDirectory() as name:
        write_week(folder := Path(name), services)
        detail = f"{2 * services * RATE_PER_S * WEEK_S / 1e6:.0f} million invocations"
        for command, output in (("fit", "app.toml"), ("report", "report.html")):
            use = _run(command, folder, "-o", folder / output)
            job = f"`{command}` on a collected week of {2 * services} functions"
            yield Figure(job, use.wall_s, " s", most=30, detail=detail)
            yield Figure(f"{job}, peak memory", use.peak_mb, " MB", most=1_000)
