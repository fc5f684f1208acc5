# A made-up stack. Every word that starts with PRIVATE must stay out of a link.
Transform: AWS::Serverless-2016-10-31
Description: PRIVATE description
Parameters:
  Password: { Type: String, Default: PRIVATE-password }
Resources:
  Orders:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.13
      Handler: PRIVATE.handler
      CodeUri: s3://PRIVATE-bucket/code.zip
      Timeout: 6
      ReservedConcurrentExecutions: 3
      Environment:
        Variables: { PASSWORD: !Ref Password, TABLE: !Ref Stock }
      Policies:
        - DynamoDBCrudPolicy: { TableName: !Ref Stock }
      Events:
        Post: { Type: HttpApi, Properties: { Path: /PRIVATE-path, Method: post } }
  Nightly:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.13
      Handler: PRIVATE.handler
      Timeout: 60
      Events:
        Night:
          Type: ScheduleV2
          Properties:
            ScheduleExpression: cron(0 3 * * ? *)
            ScheduleExpressionTimezone: Asia/Tokyo
            Input: '{"token": "PRIVATE-input"}'
  Stock:
    Type: AWS::Serverless::SimpleTable
