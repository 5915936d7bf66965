#!/usr/bin/env bash
# produce-events.sh BOOTSTRAP FILE: sends the file's lines over and over, one a second. A line's number is its key.
set -euo pipefail
mapfile -t events <"$2"
while true; do
  for number in "${!events[@]}"; do
    printf '%s\t%s\n' "$number" "${events[number]}"
    sleep 1
  done
done | /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server "$1" --topic events --property parse.key=true
