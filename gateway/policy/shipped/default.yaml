# Every setting left out takes its default: see docs/policies.md.
name: default
