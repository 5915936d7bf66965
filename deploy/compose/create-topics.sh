#!/usr/bin/env bash
# create-topics.sh BOOTSTRAP: six partitions, so that up to six copies of enrichd have work.
set -euo pipefail
for topic in events events-dead-letters; do
  /opt/kafka/bin/kafka-topics.sh --bootstrap-server "$1" --create --if-not-exists --topic $topic --partitions 6
done
