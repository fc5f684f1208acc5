# A made-up stack. Every word that starts with PRIVATE must stay out of a link. Café 🙂 moves the byte offsets.
variable "timeout" {
  type    = number
  default = 60
}

locals {
  sizes = { for name in ["small", "large"] : name => name == "large" ? 1024 : 256 }
  note  = "🙂 PRIVATE-${upper("note")}"
}

resource "aws_sqs_queue" "jobs" {
  name                       = "jobs"
  visibility_timeout_seconds = var.timeout / 2
}

resource "aws_lambda_function" "worker" {
  function_name = "worker"
  role          = "arn:aws:iam::123456789012:role/PRIVATE-role"
  runtime       = "python3.13"
  handler       = "PRIVATE.handler"
  memory_size   = local.sizes["${"lar"}ge"]
  timeout       = var.timeout

  environment {
    variables = {
      PASSWORD = local.note
      MOTD     = <<-TEXT
        PRIVATE é ${local.note}
      TEXT
    }
  }
}

resource "aws_lambda_event_source_mapping" "jobs" {
  event_source_arn = aws_sqs_queue.jobs.arn
  function_name    = aws_lambda_function.worker.arn
  batch_size       = 5
}
