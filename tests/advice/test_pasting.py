import re
import tomllib

import pytest

import lambdalab as ll
from lambdalab.advice.pasting import as_toml

FUNCTION = '[functions."a/b"]\nduration_s = 1\ntraffic = { kind = "poisson", rate_per_s = 1 }\n'
LAYOUTS = {
    "inline": 'trigger = { kind = "sqs", batch_size = 2 }\n',
    "dotted": 'trigger.kind = "sqs"\ntrigger . batch_size = 2\n',
    "table": '\n[functions."a/b".trigger]\nkind = "sqs"\nbatch_size = 2\n',
}


def pasted(text, lines):
    """What a user does: each line goes under its heading, in place of any with the same key."""
    for block in lines.split("\n\n"):
        heading, *settings = block.splitlines()
        for line in settings:
            key = line.partition(" = ")[0].replace(".", r" ?\. ?")
            text = re.sub(rf"(?m)^{key} = .*\n", "", text)
        text += "" if heading in text else f"\n{heading}\n"
        text = text.replace(heading, "\n".join([heading, *settings]))
    return text


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_plan_fits_the_layout_of_the_file(layout):
    text = FUNCTION + LAYOUTS[layout]
    scenario = ll.Scenario(**tomllib.loads(text))
    plan = {"a/b.trigger.maximum_concurrency": 5, "a/b.trigger.batch_size": 4, "a/b.reserved": 9}
    plan["account.concurrency"] = 2_000
    assert ll.Scenario(**tomllib.loads(pasted(text, as_toml(scenario, plan, plan, text)))) == scenario.replace(plan)


def test_a_table_that_is_replaced_whole_must_be_taken_out():
    text = FUNCTION + LAYOUTS["table"]
    plan = {"a/b.trigger": ll.SQS(batch_size=3)}
    lines = as_toml(ll.Scenario(**tomllib.loads(text)), plan, plan, text).splitlines()
    assert lines[:2] == ['[functions."a/b"]', "# remove the lines that set trigger today"]
