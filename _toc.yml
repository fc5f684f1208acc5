format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: book/checklist
      - file: book/lab
  - caption: Guides
    chapters:
      - file: book/guides/start
      - file: book/guides/launch
      - file: book/guides/incident
      - file: book/guides/bill
      - file: book/guides/pull-requests
      - file: book/guides/reuse-bugs
  - caption: One environment
    chapters:
      - file: notebooks/cold-starts
        title: Cold starts
      - file: notebooks/instance-reuse
        title: Instance reuse
      - file: notebooks/thread-pools
        title: Thread pools on two cores
  - caption: Under load
    chapters:
      - file: notebooks/throttling
        title: Throttling
      - file: notebooks/cost
        title: Memory, provisioned concurrency and cost
  - caption: When it fails
    chapters:
      - file: notebooks/retry-maths
        title: Retry maths
      - file: notebooks/backoff
        title: Backoff and retry storms
      - file: notebooks/queues-and-streams
        title: Queues and streams
      - file: notebooks/idempotency
        title: Idempotency
  - caption: The whole application
    chapters:
      - file: notebooks/what-breaks-first
        title: What breaks first?
      - file: notebooks/incident
        title: Anatomy of an incident
      - file: notebooks/fan-out
        title: Fan-out and workflows
  - caption: Your function
    chapters:
      - file: notebooks/monitoring
        title: Monitoring
      - file: notebooks/logs-to-decision
        title: From your logs to a decision
      - file: notebooks/validation
        title: How close is the model to AWS?
  - caption: Reference
    chapters:
      - file: book/reference/cli
      - file: book/reference/scenario
      - file: book/reference/workflows
      - file: book/examples/index
      - file: book/reference/results
      - file: book/reference/collect
      - file: book/reference/logs
      - file: book/reference/templates
      - file: book/reference/report
      - file: book/reference/fit
      - file: book/reference/verdict
      - file: book/reference/recommend
      - file: book/reference/local
      - file: book/reference/platform
      - file: book/reference/prices
      - file: book/reference/api
      - file: book/glossary
      - file: book/reference/benchmarks
      - file: book/reference/contributing
