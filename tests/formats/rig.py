"""Publishing files to a log that only collects."""

from dataclasses import dataclass, field

import msgspec

from afterword.times import wall_clock
from afterword_service.operations.publishing import Files, publish_files
from afterword_streams.intake.publisher import Publisher
from afterword_streams.log.topics import Topics
from tests.support.events import decode_event

TOPICS = Topics("test")


@dataclass
class Published:
    events: list = field(default_factory=list)
    letters: list = field(default_factory=list)
    reports: list = field(default_factory=list)
    problems: int = 0
    undated: list = field(default_factory=list)
    """The warnings of turns with no time, which most of these files have."""

    def report(self, line):
        (self.undated if "no time was recognised" in line else self.reports).append(line)

    async def append(self, topic, records):
        for record in records:
            if topic == TOPICS.turns:
                self.events.append(msgspec.structs.replace(decode_event(record.value), sent_us=None))
            else:
                self.letters.append(msgspec.json.decode(record.value))

    @property
    def texts(self):
        return [each.content for each in self.events if each.content]

    @property
    def story(self):
        return [each.content or each.type for each in self.events]


async def publish(folder, *contents, **options):
    """Each of `contents` is the bytes or the text of a file, whose name gives no hint of its kind."""
    paths = [folder / f"file{n}" for n in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    out = Published()
    files = Files(paths, lambda line: out.report(line.replace(f"{folder}/", "")), **options)
    files.check()
    await publish_files(Publisher(out, TOPICS, 1, wall_clock), files)
    out.problems = files.problems
    return out
