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
    assert "the pause of Worker's trigger" in f"{finding.title} {finding.evidence}"
