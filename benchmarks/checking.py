"""`lambdalab check` in a new process with an empty compile cache: 50 functions, and what must be refused quickly."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.commands import LAMBDALAB
from benchmarks.figures import Figure, median_of

# Every function has a fault.
_SAM = """
  Worker{n}:
    Type: AWS::Serverless::Function
    Properties:
      Timeout: {timeout_s}
      ReservedConcurrentExecutions: 3
      Environment: {{Variables: {{NEXT: !Ref Jobs{next}}}}}
      Events: {{Work: {{Type: SQS, Properties: {{Queue: !GetAtt Jobs{n}.Arn}}}}}}
  Jobs{n}:
    Type: AWS::SQS::Queue
    Properties: {{VisibilityTimeout: 900, RedrivePolicy: {{maxReceiveCount: 2}}}}
"""
_TERRAFORM = """
resource "aws_lambda_function" "worker{n}" {{
  timeout                        = {timeout_s}
  reserved_concurrent_executions = 3
  environment {{ variables = {{ NEXT = aws_sqs_queue.jobs{next}.url }} }}
}}
resource "aws_sqs_queue" "jobs{n}" {{
  visibility_timeout_seconds = 900
  redrive_policy             = jsonencode({{ maxReceiveCount = 2 }})
}}
resource "aws_lambda_event_source_mapping" "work{n}" {{
  function_name    = aws_lambda_function.worker{n}.arn
  event_source_arn = aws_sqs_queue.jobs{n}.arn
}}
"""
_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


def measure(scale: float) -> Iterator[Figure]:
    count = max(round(50 * scale), 1)

    def repeated(text: str) -> str:
        return "".join(text.format(n=n, next=(n + 1) % count, timeout_s=10 + n % 800) for n in range(count))

    jobs = [
        (f"`check`, {count} faulty functions in SAM", "t.yaml", f"Resources:{repeated(_SAM)}", 1, 3),
        (f"`check`, {count} faulty functions in Terraform", "t.tf", repeated(_TERRAFORM), 1, 3),
        ("`check` refuses a YAML bomb", "bomb.yaml", _BOMB, 2, 2),
        ("`check` refuses 100 MB", "large.yaml", "# filler\n" * 11_000_000, 2, 2),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for job, name, text, status, most_s in jobs:
            (path := Path(folder, name)).write_text(text)
            command = [LAMBDALAB, "check", str(path)]
            run = partial(subprocess.run, command, capture_output=True, env=os.environ | {"NUMBA_CACHE_DIR": folder})
            wall_s, done = median_of(3, run, time.perf_counter)
            if any(Path(folder).rglob("*.nbc")):
                raise RuntimeError("the check compiled the simulator")
            if done.returncode != status or (status == 1 and done.stdout.count(f"{name}:".encode()) <= count):
                raise RuntimeError(done.stderr.decode() or "a fault was missed")
            yield Figure(job, wall_s, " s", most=most_s)
