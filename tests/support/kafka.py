import json

from confluent_kafka import OFFSET_BEGINNING, Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from support.services import fresh_name, sql_options, variables
from support.waiting import wait_until


def payload(value):
    return value if value is None or isinstance(value, str | bytes) else json.dumps(value, ensure_ascii=False)


def json_metadata(offset):
    """The Python client reads on past the end of an offset's metadata, so whatever follows the object is cut off."""
    try:
        text = offset.metadata or ""
    except UnicodeDecodeError as error:
        text = error.object.decode(errors="replace")
    return text[: json.JSONDecoder().raw_decode(text)[1]] if text.startswith("{") else ""


class Kafka:
    """Jobs use `bootstrap`, which a cut breaks. This class and its `admin` go around that, by `client_config`."""

    def __init__(self):
        self.bootstrap = variables()["KAFKA_BOOTSTRAP"]
        self.client_config = {
            "bootstrap.servers": variables()["KAFKA_DIRECT"],
            "log_level": 2,
            "reconnect.backoff.max.ms": 500,
        }
        self.admin = AdminClient(self.client_config)
        self._producer = self._new_producer()
        self._topics, self._onlookers = [], {}

    def topic(self, partitions=1, name=None, config=None):
        """Creates a topic that lasts for the test. The broker never creates one by itself."""
        name = name or fresh_name("topic")
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result(60)
        self._topics.append(name)
        wait_until(lambda: len(self.partitions(name)) == partitions, f"topic {name}")
        return name

    def delete_topic(self, name):
        self.admin.delete_topics([name])[name].result(60)
        self._topics.remove(name)
        wait_until(lambda: name not in self.admin.list_topics(timeout=60).topics, f"the end of topic {name}")
        # The producer would go on with the old topic's partitions and sequence numbers.
        self._producer = self._new_producer()

    def _new_producer(self):
        return Producer({**self.client_config, "enable.idempotence": True, "message.max.bytes": 100_000_000})

    def group(self):
        return fresh_name("group")

    def options(self, topic, group=None):
        """The connection options of a table, for its WITH clause."""
        options = {"topic": topic, "properties.bootstrap.servers": self.bootstrap}
        return sql_options(options | ({"properties.group.id": group} if group else {}))

    def partitions(self, topic):
        return sorted(self.admin.list_topics(topic, timeout=60).topics[topic].partitions)

    def produce(self, topic, values, partition=None, **fields):
        """Each value is JSON data, text, bytes or None. They go to the partitions in turn unless one is named.

        `fields` (key, headers, timestamp) apply to all of them.
        """
        partitions = self.partitions(topic) if partition is None else [partition]
        errors = []
        for index, value in enumerate(values):
            target = partitions[index % len(partitions)]
            self._producer.produce(
                topic, payload(value), partition=target, on_delivery=lambda error, _: errors.append(error), **fields
            )
            if index % 20_000 == 19_999:
                self._producer.flush(90)
        assert self._producer.flush(90) == 0 and not any(errors), next(filter(None, errors), "not delivered")

    def _consumer(self, isolation="read_committed"):
        config = {
            "isolation.level": isolation,
            "group.id": "reader",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
        return Consumer({**self.client_config, **config})

    def consume(self, topic, isolation="read_committed"):
        """Every message that the topic holds now, by partition and offset."""
        unfinished, messages, consumer = set(self.partitions(topic)), [], self._consumer(isolation)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
        while unfinished:
            message = consumer.poll(60)
            assert message is not None, f"no end to {topic}"
            if not message.error():
                messages.append(message)
            elif message.error().name() == "_PARTITION_EOF":
                unfinished.discard(message.partition())
        consumer.close()
        return sorted(messages, key=lambda message: (message.partition(), message.offset()))

    def consume_json(self, topic):
        return [None if message.value() is None else json.loads(message.value()) for message in self.consume(topic)]

    def end_offsets(self, topic):
        """{partition: offset}"""
        consumer = self._consumer()
        ends = {p: consumer.get_watermark_offsets(TopicPartition(topic, p), 60)[1] for p in self.partitions(topic)}
        consumer.close()
        return ends

    def _stored(self, group, topic):
        # The admin client may wait for a minute after the broker has been restarted.
        if group not in self._onlookers:
            self._onlookers[group] = Consumer({**self.client_config, "group.id": group, "enable.auto.commit": False})
        answer = self._onlookers[group].committed([TopicPartition(topic, p) for p in self.partitions(topic)], 60)
        return [at for at in answer if at.offset >= 0]

    def committed(self, group, topic):
        """{partition: offset}, for the partitions that have one."""
        return {at.partition: at.offset for at in self._stored(group, topic)}

    def offset_metadata(self, group, topic):
        """{partition: JSON text}, for the partitions that have an offset. It is empty where there is no JSON."""
        return {at.partition: json_metadata(at) for at in self._stored(group, topic)}

    def commit(self, group, topic, offsets, metadata=""):
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, *at, metadata) for at in offsets.items()])
        self.admin.alter_consumer_group_offsets([request])[group].result(60)

    def members(self, group):
        """For each member of the group, the partitions that it holds."""

        def describe():
            # A new broker's coordinator takes a moment to load.
            answer = self.admin.describe_consumer_groups([group])[group]
            return not answer.exception(60) and answer.result()

        described = wait_until(describe, f"a description of group {group}")
        return [sorted(at.partition for at in member.assignment.topic_partitions) for member in described.members]

    def close(self):
        for onlooker in self._onlookers.values():
            onlooker.close()
        if self._topics:
            for deletion in self.admin.delete_topics(self._topics).values():
                deletion.exception(60)
