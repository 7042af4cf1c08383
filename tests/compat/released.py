"""Putting a release's files where Afterword finds them. Each function returns what the release showed of them."""

import json
import lzma
import tarfile
from pathlib import Path

from tests.compat import story, topics

HERE = Path(__file__).parent


def unpack(release, name, folder):
    with tarfile.open(HERE / release / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def shown(release, name="embedded", prefix=story.PREFIX):
    text = (HERE / release / f"{name}.json").read_text()
    return json.loads(text.replace(story.PREFIX, prefix)) | {"release": release}


def install_data_folder(cli, release):
    cli.settings = story.SETTINGS
    unpack(release, "embedded", cli.folder)
    return shown(release)


async def install_topics(cli, release, kafka, *, store=True):
    cli.settings, prefix = kafka | story.SETTINGS, kafka["topic_prefix"]
    dumped = lzma.decompress((HERE / release / "topics.json.xz").read_bytes()).decode()
    await topics.load(kafka["kafka_bootstrap"], json.loads(dumped.replace(story.PREFIX, prefix)))
    if store:
        unpack(release, "kafka", cli.folder)
        manifest = cli.folder / ".afterword" / "store" / "manifest.json"
        manifest.write_text(manifest.read_text().replace(story.PREFIX, prefix))
    return shown(release, "kafka", prefix)
