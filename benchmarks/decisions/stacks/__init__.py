"""The trial's whole stacks: drawn with a SAM source, given an incident, collected, and asked what users ask."""
