"""The benchmark: enrichd beside Apache Flink. scripts/bench runs it, and docs/benchmarks.md has the method."""
