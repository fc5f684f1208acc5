"""Seeded true stacks of 3 to 15 functions, each as its SAM source and a scenario file that adds its workload."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli_w
import yaml

from benchmarks.decisions.truths import DAY_S, between

SOURCE_FILE, TRUTH_FILE = "stack.yaml", "truth.toml"
STEADY_S = 7_200  # how much of steady traffic is collected. Of a daily cycle, it is a day
DAILY_SHARE, SWING = 0.1, 0.6
SPARE = (3, 15)  # the range of a limit, as a multiple of today's use


class Service(NamedTuple):
    """The functions behind one route of the API, from front to back. `spare` is about how far its traffic can grow."""

    functions: list[str]
    spare: float
    is_ordered: bool  # its last function reads a stream or a FIFO queue, which one bad message can block


class Stack(NamedTuple):
    services: list[Service]
    insights: list[str]  # the functions that have Lambda Insights


def draw_stack(rng: np.random.Generator, folder: Path, needs_order: bool = False) -> Stack:
    """Write the source and the truth. If it `needs_order`, its first service keeps its messages in order."""
    draw, wanted = _Drawing(rng), int(between(rng, 3, 16))
    services = (
        [draw.stream(retries_for_ever=True) if rng.random() < 0.6 else draw.queue(fifo=True)]
        if needs_order
        else [draw.queue()]
    )
    # Each kind of service, and the most functions that it adds.
    kinds = [(draw.api, 1), (draw.queue, 2), (draw.chain, 2), (draw.stream, 2), (draw.topic, 3), (draw.workflow, 4)]
    while room := wanted - len(draw.functions):
        fitting = [kind for kind, size in kinds if size <= room]
        if rng.random() < 0.1:
            draw.job()
        else:
            services.append(fitting[rng.integers(len(fitting))]())
    source = {"Transform": "AWS::Serverless-2016-10-31", "Resources": draw.resources}
    (folder / SOURCE_FILE).write_text(yaml.safe_dump(source, sort_keys=False))
    truth = {
        "format": 1,
        "template": SOURCE_FILE,
        "horizon_s": DAY_S if draw.is_daily else STEADY_S,
        "account": {"concurrency": draw.account_concurrency()},
        "functions": draw.functions,
        "workflows": draw.workflows,
        "dependencies": draw.tables,
    }
    (folder / TRUTH_FILE).write_text(tomli_w.dumps(truth))
    return Stack(services, [name for name in draw.functions if rng.random() < 0.6])


def _arn(name: str) -> dict[str, Any]:
    return {"Fn::GetAtt": [name, "Arn"]}


class _Drawing:
    """One stack as it grows: the source's `resources`, and the truth's `functions`, `workflows` and `tables`."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.resources: dict[str, Any] = {}
        self.functions: dict[str, Any] = {}
        self.workflows: dict[str, Any] = {}
        self.tables: dict[str, Any] = {}
        self.is_daily = rng.random() < DAILY_SHARE
        self.has_small_account = rng.random() < 0.4  # which is too small to reserve any of
        self.busy: dict[str, float] = {}  # each function's mean concurrency at the day's peak
        self.peak_per_s = 0.0  # this and the next are those of the service being drawn
        self.spare = math.inf

    def api(self) -> Service:
        return self._service(self._front())

    def queue(self, fifo: bool = False) -> Service:
        front = self._front()
        worker, queue = self._function("Worker", 0.3, 3), self._name("Queue")
        failed = self._add(f"{queue}Failed", "SQS::Queue", FifoQueue=fifo)
        redrive = {} if fifo else {"RedrivePolicy": {"deadLetterTargetArn": _arn(failed), "maxReceiveCount": 4}}
        self._add(queue, "SQS::Queue", FifoQueue=fifo, VisibilityTimeout=150, **redrive)
        event = {"Queue": _arn(queue), "BatchSize": 1 if fifo else self._one_of(1, 1, 5, 10)}
        if fifo:
            self.functions[worker]["trigger"] = {"fifo_groups": max(self._limit(self.busy[worker]), 4)}
        elif not self.has_small_account or self.rng.random() < 0.3:
            event["ScalingConfig"] = {"MaximumConcurrency": max(self._limit(self.busy[worker]), 2)}
        self._invoke(worker, "SQS", **event)
        self._allow(front, "SQSSendMessagePolicy", QueueName={"Fn::GetAtt": [queue, "QueueName"]})
        self.functions[front]["steps"].append({"sends": worker})
        return self._service(front, worker, is_ordered=fifo)

    def stream(self, retries_for_ever: bool = False) -> Service:
        front = self._front()
        reader = self._function("Reader", 0.1, 0.5)
        stream = self._add(self._name("Stream"), "Kinesis::Stream", ShardCount=max(self._limit(self.busy[reader]), 3))
        event = {"Stream": _arn(stream), "StartingPosition": "LATEST", "BatchSize": 10}
        if not retries_for_ever:
            failed = {"Destination": _arn(self._add(f"{stream}Failed", "SQS::Queue"))}
            event |= {"MaximumRetryAttempts": 3, "DestinationConfig": {"OnFailure": failed}}
        self._invoke(reader, "Kinesis", **event)
        self._allow(front, "KinesisCrudPolicy", StreamName={"Ref": stream})
        self.functions[front]["steps"].append({"sends": reader})
        return self._service(front, reader, is_ordered=True)

    def chain(self) -> Service:
        front = self._front()
        inner = self._function("Inner", 0.05, 0.6)
        self.busy[front] += self.busy[inner]
        self._reserve_sometimes(inner)
        self._allow(front, "LambdaInvokePolicy", FunctionName={"Ref": inner})
        self.functions[front]["steps"].append({"calls": inner})
        return self._service(front, inner)

    def topic(self) -> Service:
        front = self._front()
        topic = self._add(self._name("Topic"), "SNS::Topic")
        listeners = [self._function("Listener", 0.1, 1.5) for _ in range(self._one_of(1, 2))]
        for listener in listeners:
            self._invoke(listener, "SNS", Topic={"Ref": topic})
        self._allow(front, "SNSPublishMessagePolicy", TopicName={"Fn::GetAtt": [topic, "TopicName"]})
        self.functions[front]["steps"].append({"sends": listeners})
        return self._service(front, *listeners)

    def workflow(self) -> Service:
        """A Task, then a Choice or a Map, which leads to another Task."""
        front = self._front()
        name, first, second = self._name("Flow"), self._function("Task", 0.1, 1), self._function("Task", 0.1, 1)

        def task(function: str, **following: Any) -> dict[str, Any]:
            retry = [{"ErrorEquals": ["Lambda.TooManyRequestsException"], "MaxAttempts": 3}]
            return {"Type": "Task", "Resource": _arn(function), "Retry": retry, **following}

        states = {"First": task(first, Next="Then")}
        if self.rng.random() < 0.5:
            share = round(self.rng.uniform(0.3, 0.9), 2)
            choices = [{"Variable": "$.more", "BooleanEquals": True, "Next": "Second"}]
            states["Then"] = {"Type": "Choice", "Choices": choices, "Default": "Done"}
            states |= {"Second": task(second, End=True), "Done": {"Type": "Succeed"}}
            self.workflows[name] = {"branches": {"Then": {"Second": share, "Done": 1 - share}}}
            self.busy[second] *= share
        else:
            each = {"StartAt": "Second", "States": {"Second": task(second, End=True)}}
            states["Then"] = {"Type": "Map", "ItemProcessor": each, "End": True}
            self.workflows[name] = {"items": {"Then": (items := self._one_of(2, 3))}}
            self.busy[second] *= items
        self._add(name, "Serverless::StateMachine", Definition={"StartAt": "First", "States": states})
        self._allow(front, "StepFunctionsExecutionPolicy", StateMachineName={"Fn::GetAtt": [name, "Name"]})
        self.functions[front]["steps"].append({"sends": name})
        return self._service(front, first, second)

    def job(self) -> None:
        self.peak_per_s = 1 / 120
        self._invoke(self._function("Job", 1, 6, may_use_table=False), "Schedule", Schedule="rate(2 minutes)")

    def account_concurrency(self) -> int:
        return self._pool(sum(self.busy.values())) + 5 if self.has_small_account else 1_000

    def _front(self) -> str:
        """The function behind a new route, with its traffic."""
        rate_per_s = round(between(self.rng, 0.1, 0.3) if self.is_daily else between(self.rng, 0.5, 2.5), 3)
        traffic = {"kind": "poisson", "rate_per_s": rate_per_s}
        if self.is_daily:
            traffic |= {"kind": "daily", "swing": SWING, "peak_hour": round(self.rng.uniform(10, 18), 1)}
        self.peak_per_s, self.spare = rate_per_s * (1 + SWING * self.is_daily), math.inf
        name = self._function("Api", 0.03, 0.4)
        self.functions[name]["traffic"] = traffic
        self._invoke(name, "HttpApi", Path=f"/{name.lower()}", Method="post")
        return name

    def _service(self, front: str, *others: str, is_ordered: bool = False) -> Service:
        self._reserve_sometimes(front)
        return Service([front, *others], self.spare, is_ordered)

    def _function(self, role: str, low_s: float, high_s: float, may_use_table: bool = True) -> str:
        """Its time for a request lies in this range. Part of that is its own work, and part a call to the outside."""
        name, time_s = self._name(role), between(self.rng, low_s, high_s)
        memory_mb, own_share = self._one_of(256, 512, 1024, 2048, 3008), self.rng.uniform(0.1, 0.9)
        settings = {"Runtime": "python3.13", "Handler": "app.handler", "CodeUri": f"{name.lower()}/"}
        self._add(name, "Serverless::Function", **settings, MemorySize=memory_mb, Timeout=25)
        self.functions[name] = {
            "per_record_s" if role in ("Worker", "Reader") else "duration_s": self._time(own_share * time_s),
            "init_s": self._time(between(self.rng, 0.2, 1.5)),
            "cpu_share": round(self.rng.uniform(0.1, 0.9), 2),
            "measured_at_mb": memory_mb,
            "memory_used_mb": int(self.rng.integers(70, 200)),
            "error_rate": self._one_of(0, 0, 0, 0.002),
            "steps": [{"name": "outside", "latency_s": self._time((1 - own_share) * time_s)}],
        }
        self.busy[name] = 1.1 * time_s * self.peak_per_s
        if may_use_table and self.rng.random() < 0.25:
            self._use_table(name)
        return name

    def _use_table(self, function: str) -> None:
        table, units = self._name("Table"), self._one_of(1, 2, 4)
        capacity: dict[str, Any] = {"BillingMode": "PAY_PER_REQUEST"}
        if self.rng.random() < 0.6 and not function.startswith("Task"):
            write_units = self._limit(units * self.peak_per_s)
            capacity = {"ProvisionedThroughput": {"ReadCapacityUnits": 5, "WriteCapacityUnits": write_units}}
        self._add(table, "DynamoDB::Table", KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}], **capacity)
        self._allow(function, "DynamoDBCrudPolicy", TableName={"Ref": table})
        self.tables[table] = {"latency_s": self._time(0.006)}
        self.functions[function]["steps"].append({"uses": table, "write_units": units})

    def _reserve_sometimes(self, function: str) -> None:
        if not self.has_small_account and self.rng.random() < 0.3:
            self.resources[function]["Properties"]["ReservedConcurrentExecutions"] = self._pool(self.busy[function])

    def _limit(self, use: float) -> int:
        """A limit that requests wait for, or that is spread over time."""
        limit = math.ceil(use * between(self.rng, *SPARE))
        self.spare = min(self.spare, max(limit, 3) / use)
        return limit

    def _pool(self, busy: float) -> int:
        """A limit that refuses calls, and so needs room for chance peaks too."""
        limit = math.ceil((most := busy * between(self.rng, *SPARE)) + 3 * math.sqrt(most) + 2)
        self.spare = min(self.spare, limit / busy)
        return limit

    def _time(self, median_s: float) -> dict[str, Any]:
        return {"kind": "lognormal", "median": median_s, "p99": median_s * between(self.rng, 1.5, 3.5)}

    def _one_of(self, *values: Any) -> Any:
        return values[self.rng.integers(len(values))]

    def _name(self, role: str) -> str:
        return f"{role}{len(self.resources)}"

    def _add(self, name: str, kind: str, **properties: Any) -> str:
        self.resources[name] = {"Type": f"AWS::{kind}", "Properties": properties}
        return name

    def _invoke(self, function: str, kind: str, **properties: Any) -> None:
        self.resources[function]["Properties"]["Events"] = {"Event": {"Type": kind, "Properties": properties}}

    def _allow(self, function: str, policy: str, **target: Any) -> None:
        self.resources[function]["Properties"].setdefault("Policies", []).append({policy: target})
