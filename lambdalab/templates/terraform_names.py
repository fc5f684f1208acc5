"""Terraform's resources under CloudFormation's names. A path that is not listed is the same in snake case."""

from typing import Any

from lambdalab.aws import cfn
from lambdalab.templates.resources import Resource
from lambdalab.templates.values import Place, Unknown

_REDRIVE = {f"RedrivePolicy.{key}": f"redrive_policy.{key}" for key in ("maxReceiveCount", "deadLetterTargetArn")}
_QUEUE = _REDRIVE | {
    "QueueName": "name",
    "VisibilityTimeout": "visibility_timeout_seconds",
    "MessageRetentionPeriod": "message_retention_seconds",
}
MAPPING_NAMES = {
    cfn.ON_FAILURE: "destination_config.on_failure.destination_arn",
    "DocumentDBEventSourceConfig": "document_db_event_source_config",
}
_TABLE = {
    "TableName": "name",
    "GlobalSecondaryIndexes": "global_secondary_index",
    "ProvisionedThroughput.ReadCapacityUnits": "read_capacity",
    "ProvisionedThroughput.WriteCapacityUnits": "write_capacity",
}
_NOTIFICATIONS = {
    "NotificationConfiguration.LambdaConfigurations": "lambda_function",
    "NotificationConfiguration.QueueConfigurations": "queue",
    "NotificationConfiguration.TopicConfigurations": "topic",
    "BucketName": "bucket",
    "Event": "events",
    "Function": "lambda_function_arn",
    "Queue": "queue_arn",
    "Topic": "topic_arn",
}
_INTEGRATION = {"TimeoutInMillis": "timeout_milliseconds"}
_USAGE_PLAN = {"Throttle": "throttle_settings", "Quota": "quota_settings"}

_TYPES: dict[str, tuple[str, dict[str, str]]] = {
    "lambda_function": (cfn.FUNCTION, {"FileSystemConfigs": "file_system_config"}),
    "lambda_alias": (cfn.ALIAS, {}),
    "lambda_provisioned_concurrency_config": (
        "Lambda::Provisioning",
        {cfn.PROVISIONED: "provisioned_concurrent_executions"},
    ),
    "lambda_event_source_mapping": (cfn.MAPPING, MAPPING_NAMES),
    "lambda_function_event_invoke_config": ("Lambda::EventInvokeConfig", {}),
    "lambda_function_recursion_config": ("Lambda::RecursionConfig", {}),
    "lambda_function_url": ("Lambda::Url", {"TargetFunctionArn": "function_name"}),
    "lambda_invocation": ("CloudFormation::CustomResource", {"ServiceToken": "function_name"}),
    "lambda_permission": (cfn.PERMISSION, {}),
    "sqs_queue": (cfn.QUEUE, _QUEUE),
    "sqs_queue_redrive_policy": ("SQS::RedrivePolicy", _REDRIVE),
    "sns_topic": (cfn.TOPIC, {"TopicName": "name"}),
    "sns_topic_subscription": (cfn.SUBSCRIPTION, {}),
    "kinesis_stream": (cfn.STREAM, {"RetentionPeriodHours": "retention_period"}),
    "kinesis_stream_consumer": ("Kinesis::StreamConsumer", {"StreamARN": "stream_arn"}),
    "dynamodb_table": (cfn.TABLE, _TABLE),
    "cloudwatch_event_bus": (cfn.BUS, {}),
    "cloudwatch_event_rule": (cfn.RULE, {}),
    "cloudwatch_event_target": ("Events::Target", {}),
    "cloudwatch_log_group": ("Logs::LogGroup", {"LogGroupName": "name"}),
    "scheduler_schedule": (cfn.SCHEDULE, {}),
    "s3_bucket": (cfn.BUCKET, {"BucketName": "bucket"}),
    "s3_bucket_notification": ("S3::Notifications", _NOTIFICATIONS),
    "api_gateway_rest_api": (cfn.REST_API, {}),
    "api_gateway_resource": ("ApiGateway::Resource", {}),
    "api_gateway_method": ("ApiGateway::Method", {}),
    "api_gateway_integration": ("ApiGateway::Integration", _INTEGRATION),
    "api_gateway_stage": ("ApiGateway::Stage", {}),
    "api_gateway_method_settings": ("ApiGateway::MethodSettings", {}),
    "api_gateway_authorizer": ("ApiGateway::Authorizer", {}),
    "api_gateway_usage_plan": ("ApiGateway::UsagePlan", _USAGE_PLAN),
    "apigatewayv2_api": (cfn.HTTP_API, {}),
    "apigatewayv2_integration": ("ApiGatewayV2::Integration", _INTEGRATION),
    "apigatewayv2_route": ("ApiGatewayV2::Route", {}),
    "apigatewayv2_stage": ("ApiGatewayV2::Stage", {}),
    "apigatewayv2_authorizer": ("ApiGatewayV2::Authorizer", {}),
    "appautoscaling_target": (cfn.SCALABLE, {}),
    "appautoscaling_policy": (cfn.SCALING_POLICY, {}),
    "appautoscaling_scheduled_action": ("ApplicationAutoScaling::ScheduledAction", {}),
    "sfn_state_machine": (cfn.WORKFLOW, {"StateMachineName": "name", "StateMachineType": "type"}),
    "iam_role": (cfn.ROLE, {"RoleName": "name"}),
    "iam_role_policy": ("IAM::Policy", {"Roles": "role"}),
    "iam_policy": ("IAM::ManagedPolicy", {}),
    "iam_role_policy_attachment": ("IAM::Policy", {"Roles": "role"}),
    "iam_policy_attachment": ("IAM::Policy", {}),
    "lb_target_group_attachment": ("ElasticLoadBalancingV2::TargetGroup", {}),
    "appsync_datasource": ("AppSync::DataSource", {}),
    "cloudfront_distribution": ("CloudFront::Distribution", {}),
    "cloudwatch_log_subscription_filter": ("Logs::SubscriptionFilter", {}),
    "cognito_user_pool": ("Cognito::UserPool", {}),
    "kinesis_firehose_delivery_stream": ("KinesisFirehose::DeliveryStream", {}),
    "pipes_pipe": ("Pipes::Pipe", {}),
    "wafv2_web_acl_association": ("WAFv2::WebACLAssociation", {}),
    "db_instance": ("RDS::DBInstance", {}),
    "db_proxy": ("RDS::DBProxy", {}),
    "docdb_cluster": ("DocDB::DBCluster", {}),
    "elasticache_cluster": ("ElastiCache::CacheCluster", {}),
    "elasticache_replication_group": ("ElastiCache::ReplicationGroup", {}),
    "neptune_cluster": ("Neptune::DBCluster", {}),
    "opensearch_domain": ("OpenSearchService::Domain", {}),
    "rds_cluster": ("RDS::DBCluster", {}),
    "redshift_cluster": ("Redshift::Cluster", {}),
}


def resource(kind: str, name: str, body: Any, place: Place, doubt: Unknown | None = None) -> Resource:
    type_, renamed = _TYPES.get(kind.removeprefix("aws_"), (kind, {}))
    return Resource(name, type_, body, place, doubt, True, renamed)
