"""AWS's own numbers and names, each number with its source: limits, prices, SDK retry defaults, resource types."""
