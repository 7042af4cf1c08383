"""Session windows in Bytewax: in memory, with no recovery. The end of the topic closes them."""

import sys
from datetime import datetime, timedelta

import bytewax.operators as op
import orjson
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.operators.windowing import EventClock, SessionWindower, collect_window
from bytewax.testing import run_main

bootstrap, source, target = sys.argv[1:]


def keyed_turn(message):
    event = orjson.loads(message.value)
    if "content" in event:
        return f"{event['tenant_id']}/{event['user_id']}/{event['session_id']}", event
    return None


def to_record(window):
    key, (_, turns) = window
    return KafkaSinkMessage(key.encode(), orjson.dumps({"turns": turns}))


flow = Dataflow("sessions")
turns = op.filter_map(
    "key", op.input("read", flow, KafkaSource([bootstrap], [source], tail=False)), keyed_turn
)
clock = EventClock(lambda turn: datetime.fromisoformat(turn["timestamp"]), timedelta(minutes=1))
windows = collect_window("collect", turns, clock, SessionWindower(timedelta(minutes=15)), ordered=False)
sink = KafkaSink([bootstrap], target, add_config={"compression.type": "lz4"})
op.output("write", op.map("encode", windows.down, to_record), sink)
# Each epoch copies all open windows, even with recovery off.
run_main(flow, epoch_interval=timedelta(days=1))
