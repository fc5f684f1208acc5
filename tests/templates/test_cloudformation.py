import json

import pytest

import lambdalab as ll
from lambdalab.templates.reading import read_template
from tests.templates.stacks import line_of, redrive, sam, saved, values, worker

TOP = """
Parameters:
  Stage: {Type: String, Default: dev}
  Free: {Type: Number}
  Sizes: {Type: CommaDelimitedList, Default: "11, 12"}
  Hidden: {Type: Number, Default: 77, NoEcho: true}
  Stored: {Type: "AWS::SSM::Parameter::Value<String>", Default: "55"}
Mappings:
  Times: {dev: {Timeout: 7}, prod: {Timeout: 70}}
Conditions:
  Prod: !Equals [!Ref Stage, prod]
  Open: !Equals [!Ref Free, 1]
  Never: !And [!Condition Open, !Condition Prod]
  Always: !Or [!Condition Open, !Not [!Condition Prod]]
  Loop: !Not [!Condition Loop]
"""


def function(properties, top=TOP, more=""):
    return sam(f"F:\n  Type: AWS::Serverless::Function\n  Properties: {{{properties}}}\n{more}", top)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('"12"', 12),
        ("!FindInMap [Times, !Ref Stage, Timeout]", 7),
        ("!FindInMap [Times, qa, Timeout, {DefaultValue: 9}]", 9),
        ("!If [Prod, 60, 6]", 6),
        ("!If [Never, 60, 6]", 6),
        ("!If [Always, 60, 6]", 60),
        ("!If [Open, 8, 8]", 8),
        ('!If [Prod, 60, !Ref "AWS::NoValue"]', 3),
        ("!Select [1, !Ref Sizes]", 12),
        ("!Select [0, !Split ['-', 40-50]]", 40),
        ("!Join ['', [1, 5]]", 15),
        ("!Sub ['${a}0', {a: 2}]", 20),
        ("{'Fn::Length': [a, b]}", 2),
        ("!Ref Free", "? parameter Free has no value"),
        ("!If [Open, 60, 6]", "? parameter Free has no value"),
        ("!Sub '${Free}0'", "? parameter Free has no value"),
        ("!Ref Hidden", "? parameter Hidden is secret (NoEcho)"),
        ("!Ref Stored", "? parameter Stored is read from Parameter Store"),
        ("'{{resolve:ssm:t}}'", "? it is a dynamic reference, which AWS resolves"),
        ("!ImportValue t", "? it is imported from another stack; give that template too"),
        ("!GetAtt Other.Outputs.T", "? it comes from Other once deployed"),
        ("!FindInMap [Times, qa, Timeout]", "? its Fn::FindInMap is malformed, or finds nothing"),
        ("!If [Loop, 1, 2]", "? condition Loop refers to itself"),
        ("!Ref Stage", "? it is not a number"),
    ],
)
def test_expressions(tmp_path, expression, expected):
    assert values(saved(tmp_path, function(f"Timeout: {expression}")), "F")["timeout_s"] == expected


def test_parameters_choose_values_and_resources(tmp_path):
    more = "G: {Type: AWS::Lambda::Function, Condition: Prod}"
    path = saved(tmp_path, function("Timeout: !FindInMap [Times, !Ref Stage, Timeout]", more=more))
    assert list(read_template(path).functions) == ["F"]
    assert list(read_template(path, {"Stage": "prod"}).functions) == ["F", "G"]
    assert values(path, "F", Stage="prod")["timeout_s"] == 70


def test_globals_merge_and_keep_their_lines(tmp_path):
    top = """
    Globals:
      Function:
        Timeout: 20
        MemorySize: 256
        Architectures: [x86_64]
        EventInvokeConfig: {MaximumRetryAttempts: 1}
    """
    own = "MemorySize: 512, Architectures: [arm64], EventInvokeConfig: {MaximumEventAgeInSeconds: 90}"
    path = saved(tmp_path, function(own + ", Events: {E: {Type: S3}}", top))
    expected = {"timeout_s": 20, "memory_mb": 512, "architecture": "arm64", "trigger.max_retries": 1}
    assert values(path, "F").items() >= (expected | {"trigger.max_age_s": 90}).items()
    assert read_template(path).functions["F"].own["timeout_s"].place == (str(path), line_of(path, "Timeout: 20"))


def test_a_macro_or_include_leaves_absent_settings_unknown(tmp_path):
    path = saved(tmp_path, "Transform: [Mine]\nResources: {F: {Type: AWS::Lambda::Function, Properties: {Timeout: 9}}}")
    assert (values(path, "F")["timeout_s"], values(path, "F")["memory_mb"]) == (9, "? a macro may set it")
    path = saved(tmp_path, function("Timeout: 9, 'Fn::Transform': {Name: 'AWS::Include'}"))
    assert values(path, "F")["memory_mb"] == "? an included file may set it"


def test_for_each_and_anchors(tmp_path):
    text = """
    Metadata: {shared: &shared {Timeout: 11, MemorySize: 256}}
    Resources:
      Fn::ForEach::All:
        - Size
        - [512, 1024]
        - F${Size}: {Type: AWS::Lambda::Function, Properties: {<<: *shared, MemorySize: !Ref Size}}
    """
    found = values(saved(tmp_path, text), "F1024")
    assert (found["timeout_s"], found["memory_mb"]) == (11, 1024)


def test_what_the_cdk_writes_equals_sam(tmp_path):
    live = {"Fn::Join": ["", [{"Fn::Select": [6, {"Fn::Split": [":", {"Ref": "Live"}]}]}, ":live"]]}
    resources = {
        "Worker": ("Lambda::Function", {"Timeout": 30, "Description": "😀"}),
        "One": ("Lambda::Version", {"FunctionName": {"Ref": "Worker"}}),
        "Live": (
            "Lambda::Alias",
            {
                "FunctionName": {"Ref": "Worker"},
                "FunctionVersion": {"Fn::GetAtt": ["One", "Version"]},
                "Name": "live",
                "ProvisionedConcurrencyConfig": {"ProvisionedConcurrentExecutions": 4},
            },
        ),
        "Jobs": ("SQS::Queue", {"VisibilityTimeout": 180, "RedrivePolicy": '{"maxReceiveCount": 4}'}),
        "Map": (
            "Lambda::EventSourceMapping",
            {"FunctionName": live, "EventSourceArn": {"Fn::GetAtt": ["Jobs", "Arn"]}, "BatchSize": 5},
        ),
    }
    template = {
        "Resources": {name: {"Type": f"AWS::{kind}", "Properties": own} for name, (kind, own) in resources.items()}
    }
    alias = "AutoPublishAlias: live, ProvisionedConcurrencyConfig: {ProvisionedConcurrentExecutions: 4}"
    expected = values(saved(tmp_path, sam(worker(alias, "BatchSize: 5", redrive(4)))), "Worker")
    assert expected.items() >= {"qualifier": "live", "provisioned": 4, "trigger.max_receive_count": 4}.items()
    for layout in ({"indent": "\t"}, {"separators": (",", ":")}):
        (path := tmp_path / "t.json").write_text(json.dumps(template, **layout))
        assert values(path, "Worker") == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_as_windows_saves_it(tmp_path, encoding):
    (path := tmp_path / "t.yaml").write_text("# café\n" + sam(worker()), encoding, newline="\r\n")
    assert values(path, "Worker")["trigger.visibility_timeout_s"] == 180


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("Type: Api", {"kind": "sync", "gateway": "rest", "gateway_timeout_s": 29}),
        ("Type: HttpApi, Properties: {TimeoutInMillis: 5000}", {"gateway": "http", "gateway_timeout_s": 5}),
        ("Type: SNS, Properties: {Topic: t}", {"kind": "async", "max_retries": 2, "on_failure": "drop"}),
        ("Type: SNS, Properties: {Topic: t, SqsSubscription: true}", {"kind": "sqs", "visibility_timeout_s": 30}),
        ("Type: SQS, Properties: {Queue: arn}", {"visibility_timeout_s": "? the queue is not in the template"}),
        (
            "Type: Kinesis, Properties: {Stream: !GetAtt S.Arn}",
            {"shards": 3, "retention_s": 172_800, "batch_size": 100},
        ),
        ("Type: DynamoDB, Properties: {MaximumRetryAttempts: -1}", {"max_retries": None, "poll_s": 0.25}),
    ],
)
def test_events(tmp_path, event, expected):
    stream = "S: {Type: AWS::Kinesis::Stream, Properties: {ShardCount: 3, RetentionPeriodHours: 48}}"
    found = values(saved(tmp_path, function(f"Events: {{E: {{{event}}}}}", more=stream)), "F")
    assert {key: found[f"trigger.{key}"] for key in expected} == expected


@pytest.mark.parametrize(
    ("schedule", "in_a_day"),
    [
        ("rate(5 minutes)", 288),
        ("cron(0/15 * * * ? *)", 96),
        ("cron(30 2 * * ? *)", 1),
        ("cron(* 8-17 ? * MON-FRI *)", 600),
        ("cron(0 9,12 * * ? *)", 2),
        ("cron(0 9 * * ? 1999,2020-2199)", 1),
    ],
)
def test_a_schedule_gives_traffic(tmp_path, schedule, in_a_day):
    saved(tmp_path, function(f"Events: {{E: {{Type: Schedule, Properties: {{Schedule: '{schedule}'}}}}}}"))
    scenario = ll.load_scenario(saved(tmp_path, 'template = "template.yaml"\nfunctions.F.duration_s = 1', "app.toml"))
    assert scenario.functions["F"].traffic.expected_requests(86_400) == in_a_day


@pytest.mark.parametrize("years", ["2020", "2010-2020", "2199"])
def test_a_schedule_for_other_years_gives_no_known_traffic(tmp_path, years):
    schedule = f"cron(0/5 * * * ? {years})"
    saved(tmp_path, function(f"Events: {{E: {{Type: Schedule, Properties: {{Schedule: '{schedule}'}}}}}}"))
    with pytest.warns(ll.SetupWarning, match="F: add traffic"):
        ll.load_scenario(saved(tmp_path, 'template = "template.yaml"\nfunctions.F.duration_s = 1', "app.toml"))


def scaled(target="", more=""):
    scalable = f"""
T:
  Type: AWS::ApplicationAutoScaling::ScalableTarget
  Properties: {{ResourceId: !Sub 'function:${{F}}:live', MinCapacity: 2, MaxCapacity: 50, {target}}}
"""
    return function("AutoPublishAlias: live, Events: {E: {Type: Api}}", more=scalable + more)


def test_auto_scaling(tmp_path):
    policy = """P:
  Type: AWS::ApplicationAutoScaling::ScalingPolicy
  Properties: {ScalingTargetId: !Ref T, TargetTrackingScalingPolicyConfiguration: {TargetValue: 0.7}}"""
    tracking = {"kind": "tracking", "target": 0.7, "min": 2, "max": 50}
    assert values(saved(tmp_path, scaled(more=policy)), "F")["provisioned"] == tracking

    def actions(evening):
        morning = "{Schedule: 'cron(30 8 * * ? *)', ScalableTargetAction: {MinCapacity: 20, MaxCapacity: 50}}"
        text = scaled(
            f"ScheduledActions: [{morning}, {{Schedule: 'cron(0 20 * * ? *)', ScalableTargetAction: {evening}}}]"
        )
        return values(saved(tmp_path, text), "F")["provisioned"]

    assert actions("{MinCapacity: 1, MaxCapacity: 1}") == {"kind": "schedule", "at_hour": [8.5, 20], "count": [20, 1]}
    assert actions("{MinCapacity: 1}") == 20  # lowering the minimum alone releases nothing


@pytest.mark.parametrize(
    ("up", "down", "mean_count"),
    [
        ("0 8 ? * MON-FRI", "0 20 ? * MON-FRI", 2 + 18 * 60 / 168),
        ("0 8 ? * MON-FRI", "0 20 * * ?", 2 + 18 * 60 / 168),
        ("0 22 ? * MON-FRI", "0 4 ? * MON-FRI", None),  # it stays up all weekend
        ("0 8 * * ?", "0 20 ? * MON-FRI", None),
        ("0 8 ? * MON", "0 20 ? * FRI", None),
    ],
)
def test_scaling_on_some_days_holds_the_weeks_mean_or_is_unknown(tmp_path, up, down, mean_count):
    actions = ", ".join(
        f"{{Schedule: 'cron({when} *)', Timezone: Asia/Tokyo, "
        f"ScalableTargetAction: {{MinCapacity: {count}, MaxCapacity: {count}}}}}"
        for when, count in ((up, 20), (down, 2))
    )
    found = values(saved(tmp_path, scaled(f"ScheduledActions: [{actions}]")), "F")["provisioned"]
    if mean_count:
        assert ll.Schedule(**found).mean_count() == pytest.approx(mean_count, rel=0.01)
    else:
        assert found == "? its scheduled scaling differs from day to day"


def test_links_are_inferred_through_topics_but_not_to_dead_letter_queues_or_tables_only_read(tmp_path):
    others = """
    Api:
      Type: AWS::Serverless::Function
      Properties:
        Environment: {Variables: {T: !Ref News, D: !Ref Rows}}
        Policies: [{DynamoDBReadPolicy: {TableName: !Ref Rows}}, AmazonSNSFullAccess]
    Failing:
      Type: AWS::Serverless::Function
      Properties:
        DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt Jobs.Arn}
        Policies: [{Statement: [{Effect: Allow, Action: "sqs:Send*", Resource: !GetAtt Jobs.Arn}]}]
    Caller:
      Type: AWS::Serverless::Function
      Properties: {Policies: [{LambdaInvokePolicy: {FunctionName: !Ref Api}}]}
    Audit:
      Type: AWS::Serverless::Function
      Properties: {Events: {E: {Type: DynamoDB, Properties: {Stream: !GetAtt Rows.StreamArn}}}}
    Rows: {Type: AWS::DynamoDB::Table}
    News: {Type: AWS::SNS::Topic, Properties: {Subscription: [{Endpoint: !GetAtt Jobs.Arn}]}}
    """
    functions = read_template(
        saved(tmp_path, sam(worker("Environment: {Variables: {Q: !Ref Jobs}}") + others))
    ).functions
    links = [(name, link.verb, link.to) for name, one in functions.items() for link in one.links]
    assert links == [("Api", "sends", "Worker"), ("Caller", "calls", "Api")]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
DOUBLING = "x"
for _ in range(40):
    DOUBLING = f"!Sub ['${{a}}${{a}}', {{a: {DOUBLING}}}]"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.yaml", BOMB + "Resources: {}", "expands past the limit"),
        ("t.yaml", "a: &a [*a]", "no finished anchor"),
        ("t.json", "[" * 100_000, "nested past the limit|nesting depth"),
        ("t.yaml", function(f"Timeout: {DOUBLING}"), "expands past the limit"),
        ("t.yaml", "#" * 6_000_000, "over the limit of 5 MB"),
        ("t.yaml", "Resources:\n  a: 'SECRET\n", r"t.yaml:\d: is not valid YAML"),
        ("t.yaml", "", "has no Resources"),
        ("t.yaml", "Resources: {F: {Properties: {}}}", "has no Type"),
        ("serverless.yml", "service: shop", "serverless package"),
        ("other.yml", "service: shop\nprovider: {}", "serverless package"),
        ("cdk.json", '{"app": "npx x"}', "cdk synth"),
        ("stack.ts", "new Stack()", "cdk synth"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(tmp_path, name, text, message):
    with pytest.raises(ll.InputError, match=message) as refusal:
        read_template(saved(tmp_path, text, name))
    assert "SECRET" not in str(refusal.value)


def test_a_tag_runs_nothing(tmp_path):
    path = saved(tmp_path, function(f"Timeout: !!python/object/apply:os.mkdir [{tmp_path / 'ran'}]"))
    assert values(path, "F")["timeout_s"] == "? it is not a number"
    assert not (tmp_path / "ran").exists()


def test_a_bus_leads_to_the_targets_of_its_rules_that_are_on(tmp_path):
    def reader(name, more):
        event = f"{{Type: EventBridgeRule, Properties: {{Pattern: {{source: [a]}}, {more}}}}}"
        return f"\n    {name}: {{Type: AWS::Serverless::Function, Properties: {{Events: {{E: {event}}}}}}}"

    text = """
    Bus: {Type: AWS::Events::EventBus, Properties: {Name: orders}}
    Rule: {Type: AWS::Events::Rule, Properties: {EventBusName: !Ref Bus, Targets: [{Arn: !GetAtt Jobs.Arn}]}}
    Sender:
      Type: AWS::Serverless::Function
      Properties: {Policies: [{EventBridgePutEventsPolicy: {EventBusName: !Ref Bus}}]}"""
    text += reader("ByRef", "EventBusName: !Ref Bus") + reader("ByName", "EventBusName: orders")
    text += reader("Off", "EventBusName: !Ref Bus, State: DISABLED") + reader("OnDefault", "") + worker()
    links = read_template(saved(tmp_path, sam(text))).functions["Sender"].links
    assert [(link.verb, link.to) for link in links] == [("sends", name) for name in ("ByRef", "ByName", "Worker")]


def test_a_custom_resource_invokes_its_function(tmp_path):
    text = """
    Helper: {Type: AWS::Lambda::Function}
    Retention: {Type: Custom::LogRetention, Properties: {ServiceToken: !GetAtt Helper.Arn}}
    """
    (trigger,) = read_template(saved(tmp_path, sam(text))).functions["Helper"].triggers
    assert (trigger.kind, trigger.source) == ("async", "CloudFormation, as it deploys Retention")


def test_a_mapping_template_may_make_a_gateways_call_asynchronous(tmp_path):
    text = """
    Slow: {Type: AWS::Lambda::Function, Properties: {Timeout: 600}}
    Post:
      Type: AWS::ApiGateway::Method
      Properties:
        Integration:
          Uri: !GetAtt Slow.Arn
          RequestTemplates: {a: "#set($context.requestOverride.header.X-Amz-Invocation-Type = 'Event')"}
    """
    read = values(saved(tmp_path, sam(text)), "Slow")
    assert read["trigger.kind"] == "? Post may or may not wait for its answer"
    assert "trigger.gateway_timeout_s" not in read


def test_a_length_can_be_compared(tmp_path):
    top = "Conditions: {Pair: !Equals [!Length [a, b], 2]}"
    path = saved(tmp_path, sam(worker("MemorySize: !If [Pair, 512, 256]"), top))
    assert values(path, "Worker")["memory_mb"] == 512
