import pytest
from hypothesis import given
from hypothesis import strategies as st

import lambdalab as ll
from lambdalab.templates.reading import read_template
from tests.templates.stacks import line_of, redrive, sam, saved, values, worker

NAMES = """
variable "stage" { default = "dev" }
variable "free" {}
variable "hidden" {
  default   = 77
  sensitive = true
}
variable "sized" {
  type    = map(object({ timeout = optional(number, 45), memory = string }))
  default = { a = { memory = 256 } }
}
locals {
  times = { dev = 7, prod = 70 }
  loop  = local.loop
}
"""


def function(attributes, more=NAMES):
    return f'resource "aws_lambda_function" "f" {{\n{attributes}\n}}\n{more}'


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("local.times[var.stage] * 2 + 1", 15),
        ("20 - 5 - 3", 12),
        ("2 + 3 * (4 - 1) % 5", 6),
        ("true || false && false ? 1 : 2", 1),
        ("1 + 1 == 2 && 3 > 2 ? 1 : 2", 1),
        ('var.stage == "dev" ? 1 : var.stage == "qa" ? 2 : 3', 1),
        ('var.stage == "x" ? 1 : var.stage == "dev" ? 2 : 3', 2),
        ("true ? false ? 1 : 2 : 3", 2),
        ('var.free == 1 && var.stage == "prod" ? 1 : 2', 2),
        ('lookup(local.times, "qa", 9)', 9),
        ("try(local.times.qa, var.sized.a.timeout, 1)", 45),
        ("max([for name, time in local.times : time if time < 50]...)", 7),
        ("merge(local.times, { dev = 8 }).dev", 8),
        ("[{ a = 4 }, { a = 5 }][*].a[0]", "? the expression at"),
        ("([{ a = 4 }, { a = 5 }][*].a)[1]", 5),
        ('"${local.times.dev}0"', 70),
        ('length("a ${var.stage} b")', 7),
        ('format("%d%02d", 1, 5)', 105),
        ("coalesce(null, 6)", 6),
        ("null", 3),
        ("var.free", "? variable free has no value"),
        ("var.free > 1 ? 1 : 2", "? variable free has no value"),
        ("try(var.free.timeout, 5)", "? variable free has no value"),
        ("var.free == null ? 1 : 2", "? variable free has no value"),
        ("var.hidden", "? variable hidden is sensitive"),
        ('tonumber(file("timeout.txt"))', "? file() is not evaluated"),
        ("data.external.x.result.t", "? data.external.x is read only at deployment"),
        ("local.loop", "? it refers to itself"),
        ("1 / 0", "? the expression at"),
    ],
)
def test_expressions(tmp_path, expression, expected):
    saved(tmp_path, "99", "timeout.txt")
    found = values(saved(tmp_path, function(f"timeout = {expression}"), "main.tf"), "f")["timeout_s"]
    assert found.startswith(expected) if isinstance(expected, str) else found == expected


def test_variables_come_from_files_and_parameters_but_not_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_VAR_free", "5")
    saved(tmp_path, function("timeout = local.times[var.stage]\nmemory_size = var.free"), "main.tf")
    saved(tmp_path, 'stage = "prod"', "terraform.tfvars")
    assert [values(tmp_path, "f")[key] for key in ("timeout_s", "memory_mb")] == [70, "? variable free has no value"]
    assert values(tmp_path, "f", stage="dev")["timeout_s"] == 7
    saved(tmp_path, function("timeout = 1", ""), "override.tf")
    assert values(tmp_path, "f")["timeout_s"] == 1


MODULE = """
variable "timeout" { type = number }
variable "cap" { default = null }
resource "aws_lambda_function" "this" {
  timeout                        = var.timeout
  reserved_concurrent_executions = -1
}
resource "aws_sqs_queue" "jobs" {
  visibility_timeout_seconds = 6 * aws_lambda_function.this.timeout
  redrive_policy = <<-JSON
    {"deadLetterTargetArn": "${aws_sqs_queue.dead.arn}", "maxReceiveCount": ${2 + 2}}
  JSON
}
resource "aws_sqs_queue" "dead" {}
resource "aws_lambda_event_source_mapping" "jobs" {
  function_name    = aws_lambda_function.this.arn
  event_source_arn = aws_sqs_queue.jobs.arn
  dynamic "scaling_config" {
    for_each = var.cap == null ? [] : [var.cap]
    content { maximum_concurrency = scaling_config.value }
  }
}
output "queue" { value = aws_sqs_queue.jobs }
"""
ROOT = """
module "work" {
  for_each = { fast = 8, slow = null }
  source   = "./worker"
  timeout  = 30
  cap      = each.value
}
module "far" { source = "git::https://example.invalid/x.git" }
resource "aws_lambda_function" "api" {
  count = 2
  role  = aws_iam_role.api.arn
  environment { variables = { Q = module.work["fast"].queue.url } }
}
resource "aws_iam_role" "api" { managed_policy_arns = ["arn:aws:iam::aws:policy/AmazonSQSFullAccess"] }
resource "aws_lambda_function" "off" { count = 0 }
"""


def test_a_module_with_loops_equals_sam(tmp_path):
    module = saved(tmp_path, MODULE, "worker/main.tf")
    saved(tmp_path, ROOT, "main.tf")
    template = read_template(tmp_path)
    assert list(template.functions) == ["work[fast]/this", "work[slow]/this", "api[0]", "api[1]"]
    for name, cap in (("fast", "ScalingConfig: {MaximumConcurrency: 8}"), ("slow", "")):
        expected = values(saved(tmp_path, sam(worker(event=cap, queue=redrive(4)))), "Worker")
        expected["trigger.dead_letter_retention_s"] = 345_600
        assert values(tmp_path, f"work[{name}]/this") == expected
    visibility = template.functions["work[fast]/this"].settings()["trigger.visibility_timeout_s"]
    assert (visibility.name, visibility.place) == ("visibility_timeout_seconds", (str(module), line_of(module, "6 *")))
    assert [link.to for link in template.functions["api[1]"].links] == ["work[fast]/this"]
    assert [one.what for one in template.not_simulated] == ["far: This remote module is not fetched"]


@given(
    st.fixed_dictionaries({}, optional={"timeout_s": st.integers(1, 30), "reserved": st.integers(50, 500)}),
    st.fixed_dictionaries({}, optional={"batch_size": st.integers(1, 10), "batch_window_s": st.integers(0, 30)}),
    st.fixed_dictionaries({}, optional={"visibility_timeout_s": st.integers(30, 900), "delay_s": st.integers(0, 900)}),
)
def test_both_languages_give_the_scenario_that_was_written_into_them(tmp_path_factory, own, mapping, queue):
    names = {
        "timeout_s": ("Timeout", "timeout"),
        "reserved": ("ReservedConcurrentExecutions", "reserved_concurrent_executions"),
        "batch_size": ("BatchSize", "batch_size"),
        "batch_window_s": ("MaximumBatchingWindowInSeconds", "maximum_batching_window_in_seconds"),
        "visibility_timeout_s": ("VisibilityTimeout", "visibility_timeout_seconds"),
        "delay_s": ("DelaySeconds", "delay_seconds"),
    }
    parts = own, mapping, queue
    in_yaml = [", ".join(f"{names[key][0]}: {value}" for key, value in part.items()) for part in parts]
    in_hcl = ["\n".join(f"{names[key][1]} = {value}" for key, value in part.items()) for part in parts]
    folder = tmp_path_factory.mktemp("both")
    saved(folder, sam(worker(*in_yaml).replace("Timeout: 30, ", "", 1)))
    links = "function_name = aws_lambda_function.Worker.arn\nevent_source_arn = aws_sqs_queue.Worker.arn\n"
    bodies = {"lambda_function": in_hcl[0], "lambda_event_source_mapping": links + in_hcl[1], "sqs_queue": in_hcl[2]}
    saved(folder, "".join(f'resource "aws_{kind}" "Worker" {{\n{body}\n}}\n' for kind, body in bodies.items()), "m.tf")
    workload = 'functions.Worker = { duration_s = 1, traffic = { kind = "steady", rate_per_s = 1 } }'
    trigger = ll.SQS(**mapping, **queue)
    expected = ll.Function(**own, trigger=trigger, duration_s=1, traffic=ll.Steady(rate_per_s=1), unknown=["init_s"])
    for name in ("template.yaml", "m.tf"):
        scenario = ll.load_scenario(saved(folder, f'template = "{name}"\n{workload}', "app.toml"))
        assert scenario.functions["Worker"] == expected


def test_aliases_rules_and_separate_policies(tmp_path):
    more = """
    resource "aws_lambda_alias" "live" {
      name             = "live"
      function_name    = aws_lambda_function.f.function_name
      function_version = aws_lambda_function.f.version
    }
    resource "aws_lambda_provisioned_concurrency_config" "p" {
      function_name                     = aws_lambda_alias.live.function_name
      qualifier                         = aws_lambda_alias.live.name
      provisioned_concurrent_executions = 3
    }
    resource "aws_cloudwatch_event_rule" "r" { schedule_expression = "rate(2 hours)" }
    resource "aws_cloudwatch_event_target" "t" {
      rule = aws_cloudwatch_event_rule.r.name
      arn  = aws_lambda_alias.live.arn
    }
    resource "aws_lambda_function_event_invoke_config" "c" {
      function_name          = "shop-f"
      qualifier              = "live"
      maximum_retry_attempts = 0
      destination_config {
        on_failure { destination = aws_sqs_queue.q.arn }
      }
    }
    resource "aws_sqs_queue" "q" {}
    resource "aws_sqs_queue_redrive_policy" "q" {
      queue_url      = aws_sqs_queue.q.id
      redrive_policy = jsonencode({ maxReceiveCount = 7 })
    }
    module "g" {
      source               = "terraform-aws-modules/lambda/aws"
      timeout              = 12
      event_source_mapping = { q = { event_source_arn = aws_sqs_queue.q.arn, batch_size = 2 } }
    }
    """
    path = saved(tmp_path, function('function_name = "shop-f"\npublish = true', more), "main.tf")
    expected = {"provisioned": 3, "qualifier": "live", "trigger.max_retries": 0, "trigger.on_failure": "destination"}
    assert values(path, "f").items() >= expected.items()
    assert read_template(path).functions["f"].traffic()["every_s"] == 7_200
    assert (
        values(path, "g").items() >= {"timeout_s": 12, "trigger.batch_size": 2, "trigger.max_receive_count": 7}.items()
    )


def test_one_file_is_read_with_its_folder_but_not_with_another_version_of_itself(tmp_path):
    saved(tmp_path, NAMES + 'resource "aws_lambda_function" "other" {}', "variables.tf")
    saved(tmp_path, function("timeout = 1", ""), "a_old.tf")
    path = saved(tmp_path, function("timeout = local.times.dev", ""), "new.tf")
    assert (list(read_template(path).functions), values(path, "f")["timeout_s"]) == (["f"], 7)
    with pytest.raises(ll.InputError, match="declared twice"):
        read_template(tmp_path)


def doubling(twice):
    steps = "".join(f"a{n + 1} = {twice.replace('X', f'local.a{n}')}\n" for n in range(40))
    return function("timeout = local.a40", f'locals {{\na0 = "x"\n{steps}}}')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (function("count = 1000000000"), "expands past the limit"),
        (doubling("[X, X]"), "expands past the limit|nested too deeply"),
        (doubling('"${X}${X}"'), "expands past the limit|nested too deeply"),
        (function("timeout = setproduct(range(999), range(999), range(999))"), "expands past the limit"),
        (function("timeout = " + "(" * 5_000 + "1" + ")" * 5_000), "nested too deeply"),
        ('module "m" { source = "./" }', "modules are nested past the limit"),
        ('module "m" { source = "./gone" }', "holds no .tf file"),
        (function("timeout = = 1"), "main.tf:2: is not valid Terraform"),
    ],
    ids=range(8),
)
def test_refusals_name_the_cause(tmp_path, text, message):
    with pytest.raises(ll.InputError, match=message):
        read_template(saved(tmp_path, text, "main.tf"))
