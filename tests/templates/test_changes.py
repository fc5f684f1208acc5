"""What counts as new against a base."""

import pytest

import lambdalab as ll
from tests.templates.stacks import faults, sam, saved, worker

ENDLESS = "{Type: Kinesis, Properties: {Stream: !ImportValue s}}"
READER = f"Reader: {{Type: AWS::Serverless::Function, Properties: {{Events: {{One: {ENDLESS}}}}}}}"
API = """
    Api:
      Type: AWS::Serverless::Function
      Properties:
        Policies: [{SQSSendMessagePolicy: {QueueName: !GetAtt Jobs.QueueName}}]
        Events: {Get: {Type: HttpApi}}
"""
WORKLOAD = """
template = "template.yaml"
horizon_s = 60
account.concurrency = 10
functions.Api = { duration_s = 0.1, traffic = { kind = "poisson", rate_per_s = 2 } }
functions.Worker = { duration_s = 0.1 }
"""


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [("Reader", "Renamed", 0), ("One", "Two", 0), ("{One:", f"{{Two: {ENDLESS}, One:", 1)],
)
def test_a_new_name_is_no_new_fault_but_a_second_trigger_is(tmp_path, old, new, added):
    found = ll.check(saved(tmp_path, sam(READER.replace(old, new))), saved(tmp_path, sam(READER), "old.yaml"))
    assert [("Two" in finding.fix) for finding in found.new] == [True] * added
    assert (len(faults(found.findings)), found.fixed) == (1 + added, [])


@pytest.mark.parametrize(
    ("old", "new", "title"),
    [("Events: {Work", "Tags: {Work", "Nothing invokes it"), ("Timeout: 30", "Timeout: !ImportValue t", "no longer")],
)
def test_a_function_that_drops_out_of_the_run_is_a_warning_and_no_saving(tmp_path, old, new, title):
    base = saved(tmp_path, sam(worker() + API), "old.yaml")
    saved(tmp_path, base.read_text().replace(old, new))
    found = ll.check(saved(tmp_path, WORKLOAD, "app.toml"), base)
    (finding,) = (one for one in found.new if one.level != "note")
    assert (finding.function, finding.kind, title in finding.title) == ("Worker", "no_longer_simulated", True)
    assert found.fails("warning")
    totals = [line for line in repr(found).splitlines() if line.startswith("A month")]
    assert totals
    assert "against" not in "".join(totals)


def test_a_disabled_trigger_is_named_as_the_cause_of_its_backlog(tmp_path):
    saved(tmp_path, sam(worker(event="Enabled: false") + API))
    found = ll.check(saved(tmp_path, WORKLOAD.replace("= 60", "= 600"), "app.toml"))
    (finding,) = (one for one in found.findings if one.kind == "backlog")
    assert "Worker's disabled trigger" in f"{finding.title} {finding.evidence}"


@pytest.mark.parametrize(
    ("memory_mb", "cpu_share", "copes"), [(128, "", None), (128, 0, True), (128, 1, False), (1024, "", True)]
)
def test_less_memory_is_not_taken_to_be_just_as_fast(tmp_path, memory_mb, cpu_share, copes):
    """With a fourteenth of a processor, 0.1 s of computing takes 1.4 s, which is more than the timeout."""
    api = (
        "Api: {Type: AWS::Serverless::Function, Properties: {Timeout: 1, MemorySize: 1769, Events: {Get: {Type: Api}}}}"
    )
    base = saved(tmp_path, sam(api), "old.yaml")
    saved(tmp_path, sam(api.replace("1769", str(memory_mb))))
    workload = WORKLOAD.replace("functions.Worker = { duration_s = 0.1 }", "").replace("= 10", "= 1000")
    given = "init_s = 0.1," if cpu_share == "" else f"init_s = 0.1, cpu_share = {cpu_share},"
    found = ll.check(saved(tmp_path, workload.replace("0.1,", f"0.1, {given}"), "app.toml"), base)
    assert (found.copes, list(found.needs)) == (copes, ["Api.cpu_share"] * (copes is None))
    assert ("The memory of Api changes" in repr(found)) == (cpu_share == "")
