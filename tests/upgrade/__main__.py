import argparse
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from support.daemon import Enrichd
from support.kafka import Kafka
from support.oceanbase import OceanBase
from support.services import require
from upgrade.cases import CASES
from upgrade.recording import DATABASE, Recording

parser = argparse.ArgumentParser(
    prog="scripts/record-upgrade", description="Records what a release stores, for tests/test_upgrade.py."
)
parser.add_argument("binary", type=Path, help="the release's enrichd")
parser.add_argument("folder", type=Path, help="a new folder, such as tests/upgrade/version-2")
arguments = parser.parse_args()
if arguments.folder.exists():
    parser.error(f"{arguments.folder} exists already")

require("kafka")
require("oceanbase")
for case, (name, job, records) in CASES.items():
    folder = arguments.folder.resolve() / case
    folder.mkdir(parents=True)
    (folder / name).write_text(job)
    with ExitStack() as stack:
        kafka, oceanbase = (stack.enter_context(closing(client)) for client in (Kafka(), OceanBase(DATABASE)))
        enrichd = stack.enter_context(closing(Enrichd(Path(stack.enter_context(tempfile.TemporaryDirectory())))))
        enrichd.binary = arguments.binary.resolve()
        Recording(enrichd, kafka, oceanbase, folder).record(records)
