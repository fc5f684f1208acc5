# A made-up online store. This is its source; the folder store/ holds what `lambdalab collect` would read of it.
Transform: AWS::Serverless-2016-10-31

Globals:
  Function:
    Runtime: python3.13
    Handler: app.handler
    MemorySize: 1024 # chosen on the first day, and never looked at again
    Timeout: 10

Resources:
  # Shoppers browse, order and ask for returns through one HTTP API.
  Catalog:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: catalog/
      Events:
        Get:
          Type: HttpApi
          Properties: { Path: /products, Method: get }

  CreateOrder:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: create_order/
      Policies:
        - DynamoDBWritePolicy:
            TableName: !Ref Orders
        - SQSSendMessagePolicy:
            QueueName: !GetAtt Unpaid.QueueName
      Events:
        Post:
          Type: HttpApi
          Properties: { Path: /orders, Method: post }

  Orders:
    Type: AWS::DynamoDB::Table
    Properties:
      AttributeDefinitions: [{ AttributeName: id, AttributeType: S }]
      KeySchema: [{ AttributeName: id, KeyType: HASH }]
      ProvisionedThroughput:
        ReadCapacityUnits: 5
        WriteCapacityUnits: 20

  # Each order waits here until Payment has charged the card.
  Unpaid:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt FailedPayments.Arn
        maxReceiveCount: 5

  FailedPayments:
    Type: AWS::SQS::Queue

  Payment:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: payment/
      MemorySize: 2048 # raised in the hope of faster payments
      Timeout: 60 # the payment provider is slow at times
      Events:
        Charge:
          Type: SQS
          Properties:
            Queue: !GetAtt Unpaid.Arn
            BatchSize: 1

  # A return is checked, and most are then refunded.
  RequestReturn:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: request_return/
      MemorySize: 256
      Policies:
        - StepFunctionsExecutionPolicy:
            StateMachineName: !GetAtt Returns.Name
      Events:
        Post:
          Type: HttpApi
          Properties: { Path: /returns, Method: post }

  Returns:
    Type: AWS::Serverless::StateMachine
    Properties:
      Policies:
        - LambdaInvokePolicy: { FunctionName: !Ref CheckReturn }
        - LambdaInvokePolicy: { FunctionName: !Ref Refund }
      Definition:
        StartAt: Check
        States:
          Check:
            Type: Task
            Resource: !GetAtt CheckReturn.Arn
            Retry: [{ ErrorEquals: [Lambda.TooManyRequestsException], MaxAttempts: 6 }]
            Next: IsAccepted
          IsAccepted:
            Type: Choice
            Choices: [{ Variable: $.accepted, BooleanEquals: true, Next: PayBack }]
            Default: Declined
          PayBack:
            Type: Task
            Resource: !GetAtt Refund.Arn
            Retry: [{ ErrorEquals: [Lambda.TooManyRequestsException], MaxAttempts: 6 }]
            End: true
          Declined:
            Type: Succeed

  CheckReturn:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: check_return/
      MemorySize: 512

  Refund:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: refund/
      MemorySize: 512
