"""Session windows in Quix Streams, with its defaults: RocksDB state, a changelog and a re-keying topic."""

import sys
from datetime import datetime

from quixstreams import Application
from quixstreams.dataframe.windows import Collect

bootstrap, source, target = sys.argv[1:]
GAP_MS = 15 * 60_000


def event_time_ms(event, *_):
    """Only a later event of its session closes a window, so a `close` is dated beyond the gap."""
    said_ms = int(datetime.fromisoformat(event["timestamp"]).timestamp() * 1000)
    return said_ms if "content" in event else said_ms + 3 * GAP_MS


app = Application(bootstrap, consumer_group=target, auto_offset_reset="earliest", loglevel="WARNING")
events = app.dataframe(app.topic(source, key_deserializer="bytes", timestamp_extractor=event_time_ms))
keyed = events.group_by(lambda event: f"{event['tenant_id']}/{event['user_id']}/{event['session_id']}", "key")
keyed.session_window(GAP_MS).agg(turns=Collect()).final().to_topic(app.topic(target))
app.run(timeout=60)
