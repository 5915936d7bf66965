#!/usr/bin/env bash
# Db2's image runs this after its set-up. A table that is already there is left alone.
# `db2` keeps its connection by parent process. Without the `exit`, bash would exec the last one under another parent.
su - db2inst1 -c '
  export DB2CODEPAGE=1208
  db2 connect to DT_TEST
  db2 "SELECT COUNT(*) FROM FLINK_DIM" >/dev/null || db2 -tsf /samples/side.sql
  exit
'
