"""One Apache Kafka broker on loopback."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from .processes import Process, free_port, listens, measure, warm
from .tools import broker_class_path

PARTITIONS = 12


class Broker:
    def __init__(self, address: str, logs: Path) -> None:
        self.address, self.logs = address, logs
        self.settings = {"bootstrap.servers": address, "enable.metrics.push": "false", "log_level": "2"}
        self.admin = AdminClient({**self.settings})
        self.numbers = itertools.count()

    def fresh(self, stem: str) -> str:
        """A name that no topic or group has had."""
        return f"{stem}-{next(self.numbers)}"

    def topic(self, stem: str) -> str:
        name = self.fresh(stem)
        self.admin.create_topics([NewTopic(name, PARTITIONS)], operation_timeout=60)[name].result()
        # The controller answers before the broker knows of it.
        while len(self.partitions(name)) < PARTITIONS:
            time.sleep(0.05)
        return name

    def warm(self, topic: str) -> None:
        warm(self.logs.glob(f"{topic}-*/*.log"))

    def delete(self, *prefixes: str) -> None:
        """Deletes these topics, and those whose names have one of them before a dot."""
        if names := [name for name in self.admin.list_topics(timeout=60).topics if name.split(".")[0] in prefixes]:
            for deleted in self.admin.delete_topics(names, operation_timeout=60).values():
                deleted.result()

    def produce(self, topic: str, messages: Iterable[bytes]) -> None:
        """For what `driftline send` does not write. Like it, this deals the messages over the partitions in turn."""
        producer = Producer({**self.settings, "linger.ms": 10, "delivery.report.only.error": True})
        for number, message in enumerate(messages):
            producer.produce(topic, message, partition=number % PARTITIONS)
        producer.flush()

    @contextlib.contextmanager
    def reader(self, topic: str) -> Iterator[Consumer]:
        """Reads what is committed from the start, and is told of each partition's end."""
        own = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        with contextlib.closing(Consumer({**self.settings, **own, "fetch.queue.backoff.ms": 5})) as consumer:
            consumer.assign([TopicPartition(topic, partition, 0) for partition in self.partitions(topic)])
            yield consumer

    def partitions(self, topic: str) -> list[int]:
        return list(self.admin.list_topics(topic, timeout=60).topics[topic].partitions)

    def read(self, topic: str) -> Iterator[bytes]:
        unfinished: set[int | None] = set(self.partitions(topic))
        with self.reader(topic) as consumer:
            while unfinished:
                if (message := consumer.poll(1)) is None:
                    continue
                if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                elif not error and (value := message.value()):
                    yield value

    def committed(self, group: str) -> int:
        """The sum of a group's offsets."""
        answer = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group].result()
        return sum(max(partition.offset, 0) for partition in answer.topic_partitions)

    def is_balanced(self, group: str, members: int) -> bool:
        described = self.admin.describe_consumer_groups([group])[group].result()
        shares = [len(member.assignment.topic_partitions) for member in described.members]
        return shares == [PARTITIONS // members] * members


@contextlib.contextmanager
def running(folder: Path) -> Iterator[Broker]:
    port, controller = free_port(), free_port()
    settings = {
        "node.id": 0,
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"0@127.0.0.1:{controller}",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
        "log.dirs": folder / "kafka",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "auto.create.topics.enable": "false",
        "log.segment.delete.delay.ms": 1000,
    }
    (properties := folder / "kafka.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    # With the quick compiler alone it soon stops compiling, and leaves the cores to what is measured.
    java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", broker_class_path()]
    java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
    measure(*java, "kafka.tools.StorageTool", "format", "-t", "driftline-benches", "-c", properties)
    with Process([*java, "kafka.Kafka", properties]) as process:
        process.until("its port", lambda: listens(port))
        yield Broker(f"127.0.0.1:{port}", folder / "kafka")
