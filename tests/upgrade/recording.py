"""A job with a topic and a group of its own, whose stored state can be saved to a folder and restored."""

import json

from confluent_kafka import TopicCollection
from pymysql.converters import escape_item

from support.daemon import json_lines

# A job's identity holds a hash of its database's name, so a recording is restored under the same name.
DATABASE = "enrichd_upgrade"
PARTITIONS = 2


def literal(value):
    return f"x'{value.hex()}'" if isinstance(value, bytes) else escape_item(value, "utf8mb4")


def topic_id(kafka, topic):
    """As Kafka's tools and enrichd spell it."""
    described = kafka.admin.describe_topics(TopicCollection([topic]))[topic].result(60)
    return str(described.topic_id).translate(str.maketrans("+/", "-_"))


class Recording:
    def __init__(self, enrichd, kafka, oceanbase, folder):
        self.enrichd, self.kafka, self.oceanbase, self.folder = enrichd, kafka, oceanbase, folder
        self.topic, self.group = kafka.topic(PARTITIONS), kafka.group()
        self.letter_file = enrichd.folder / f"{self.group}.jsonl"
        self.env = {"TOPIC": self.topic, "GROUP": self.group, "URL": oceanbase.url, "DATABASE": oceanbase.database}
        self._placeholders = {"<topic>": self.topic, "<topic id>": topic_id(kafka, self.topic)}

    def run(self, command, *arguments):
        [job] = self.folder.glob("job.*")
        return self.enrichd.run(command, job, *arguments, env=self.env)

    def drain(self, records=()):
        self.produce(records)
        return self.run("run", "--until-end", "--dead-letter", self.letter_file)

    def produce(self, records):
        """Each record is its partition, its key and its value."""
        for partition, key, value in records:
            self.kafka.produce(self.topic, [value], partition, key=key)

    def offsets(self):
        return self.kafka.committed(self.group, self.topic)

    def letters(self):
        return json_lines(self.letter_file.read_text())

    def tables(self):
        """Each table's definition and rows."""
        sql = self.oceanbase.sql
        return {
            table: (sql(f"SHOW CREATE TABLE `{table}`")[0][1], sorted(sql(f"SELECT * FROM `{table}`"), key=repr))
            for (table,) in sql("SHOW TABLES")
        }

    def record(self, records):
        self.drain(records)
        statements = []
        for table, (definition, rows) in self.tables().items():
            statements.append(definition.strip())
            statements += [f"INSERT INTO `{table}` VALUES ({', '.join(map(literal, row))})" for row in rows]
        metadata = self.kafka.offset_metadata(self.group, self.topic)
        offsets = [[partition, offset, metadata[partition]] for partition, offset in self.offsets().items()]
        self._write("records.jsonl", "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
        self._write("offsets.json", json.dumps(offsets) + "\n")
        self._write("tables.sql", "".join(f"{statement};\n" for statement in statements))
        if letters := self.letter_file.read_text():
            self._write("letters.jsonl", letters)

    def restore(self):
        self.produce(json_lines(self._read("records.jsonl")))
        for partition, offset, metadata in json.loads(self._read("offsets.json")):
            self.kafka.commit(self.group, self.topic, {partition: offset}, metadata)
        for statement in self._read("tables.sql").split(";\n")[:-1]:
            self.oceanbase.sql(statement)
        self.letter_file.write_text(self._read("letters.jsonl") if (self.folder / "letters.jsonl").exists() else "")

    def _write(self, name, text):
        for placeholder, value in self._placeholders.items():
            text = text.replace(value, placeholder)
        (self.folder / name).write_text(text)

    def _read(self, name):
        text = (self.folder / name).read_text()
        for placeholder, value in self._placeholders.items():
            text = text.replace(placeholder, value)
        return text
