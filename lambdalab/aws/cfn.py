"""CloudFormation's names for types of resource, without `AWS::`, and for some paths of properties."""

FUNCTION, ALIAS, VERSION = "Lambda::Function", "Lambda::Alias", "Lambda::Version"
QUEUE, TOPIC, STREAM, TABLE = "SQS::Queue", "SNS::Topic", "Kinesis::Stream", "DynamoDB::Table"
BUS, RULE, BUCKET, ROLE = "Events::EventBus", "Events::Rule", "S3::Bucket", "IAM::Role"
MAPPING, PERMISSION = "Lambda::EventSourceMapping", "Lambda::Permission"
WORKFLOW, NESTED_STACK = "StepFunctions::StateMachine", "CloudFormation::Stack"
REST_API, HTTP_API = "ApiGateway::RestApi", "ApiGatewayV2::Api"
SUBSCRIPTION, SCHEDULE = "SNS::Subscription", "Scheduler::Schedule"
SCALABLE, SCALING_POLICY = "ApplicationAutoScaling::ScalableTarget", "ApplicationAutoScaling::ScalingPolicy"
REMOTE_MODULE, CDK_HELPER = "Terraform::Module", "CDK::Helper"  # these two are our own

PROVISIONED = "ProvisionedConcurrencyConfig.ProvisionedConcurrentExecutions"
ON_FAILURE, ON_SUCCESS = "DestinationConfig.OnFailure.Destination", "DestinationConfig.OnSuccess.Destination"
