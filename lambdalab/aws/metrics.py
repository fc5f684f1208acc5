"""The units of CloudWatch's metrics."""

# The metrics that are times, with the milliseconds in each one's unit.
UNIT_MS = {
    "Duration": 1,
    "DurationMaximum": 1,
    "AsyncEventAge": 1,
    "IteratorAge": 1,
    "ApproximateAgeOfOldestMessage": 1000,
}
