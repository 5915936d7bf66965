"""The reference job and the sample data in config/."""

import re

from support.services import ROOT, fresh_name

CONFIG = ROOT / "config"
REFERENCE_JOB = CONFIG / "reference-job.sql"
EVENTS = (CONFIG / "samples/events.jsonl").read_text().splitlines()
_CREATE, *_INSERTS, _ = re.sub(r"--.*", "", (CONFIG / "samples/side.sql").read_text()).split(";")
SIDE_COLUMNS = _CREATE[_CREATE.index("(") + 1 : _CREATE.rindex(")")]

# ID, NAME and WECHAT of the rows that the sample events make.
ENRICHED = [(1, "Mara Okafor", "mara_o"), (2, "王芳", "芳芳"), (3, "Jonas Müller", None), (404, "Not in Db2", None)]


def summary(rows):
    return sorted((row["ID"], row["NAME"], row["WECHAT"]) for row in rows)


def seed_side(db2):
    """Runs the seed SQL under a fresh table name, which it returns."""
    table = db2.table(SIDE_COLUMNS, name=fresh_name("DIM").upper())
    db2.sql(*(statement.replace("FLINK_DIM", table) for statement in _INSERTS))
    return table
