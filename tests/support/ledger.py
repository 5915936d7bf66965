"""An exactly-once job, for the tests of the sink's marks."""

from support.services import sql_options
from support.sink_job import SinkJob

QUICK_SESSION = {"properties.session.timeout.ms": 3000}


class LedgerJob(SinkJob):
    """Copies numbered records into the keyless table `t`, exactly once, unless `statements` says what to do instead.

    `other_sinks` maps the names of further tables to their options.
    """

    def __init__(self, enrichd, kafka, database, columns="n INT", key=None, options=None, **more):
        options = {"sink.delivery-guarantee": "exactly-once", "buffer-flush.interval": "50ms", **(options or {})}
        super().__init__(enrichd, kafka, database, columns, key, options, **more)
        self.database = database
        self.statements, self.other_sinks = None, {}

    @property
    def path(self):
        script = super().path.read_text()
        if self.statements:
            script = script.replace("INSERT INTO sink SELECT * FROM source;", self.statements)
        for name, options in self.other_sinks.items():
            script += f"""
                CREATE TABLE {name} ({self.columns}) WITH ({sql_options(self.options | {"table-name": name} | options)});
                INSERT INTO {name} SELECT * FROM source;"""
        return self.enrichd.job(script)

    def numbers(self, table="t"):
        return [n for (n,) in self.database.sql(f"SELECT n FROM {table} ORDER BY n")]

    def marks(self, table="t"):
        """{partition: offset}"""
        select = "SELECT partition_number, next_offset FROM _enrichd_marks WHERE target = "
        return dict(self.database.sql(f"{select}'{self.database.database}.{table}'"))

    def offsets(self, *arguments, expect=0):
        result = self.enrichd.run("offsets", self.path, *arguments, expect=expect)
        return result.stdout + result.stderr

    def set_back(self, offsets):
        """Leaves the group as a crash does that came after the rows' commit and before the offsets'."""
        metadata = self.kafka.offset_metadata(self.group, self.topic)[0]
        self.kafka.commit(self.group, self.topic, offsets, metadata)

    def expire(self):
        self.kafka.admin.delete_consumer_groups([self.group])[self.group].result(60)
