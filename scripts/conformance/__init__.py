"""The format of the conformance cases, and the stand-in connectors with which Flink answers them."""
