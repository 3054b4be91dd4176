"""The files of the public data sets: checksummed, from their addresses or from a mirror."""

import json
import logging
import os
import sys
from functools import cache
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

from filelock import FileLock

from hetlab.data.cache import cache_folder, digest, file_digest
from hetlab.errors import HetlabError
from hetlab.host import log_level

_WRONG_CHECKSUM = "its checksum is wrong"


class Source(TypedDict):
    sha256: str | None
    """None where no copy was at hand to take it from."""
    urls: list[str]


@cache
def sources() -> dict[str, Source]:
    """Every file, by its path in a mirror."""
    return json.loads(Path(__file__).with_name("sources.json").read_text("utf-8"))


def checksum_of(name: str) -> str:
    return sources()[name]["sha256"] or file_digest(fetch(name))


def fetch(name: str) -> Path:
    """A local file with the right checksum, if one is known."""
    source, mirror = sources()[name], os.environ.get("HETLAB_MIRROR")
    if mirror and not mirror.startswith(("http://", "https://")):
        path = Path(mirror).expanduser() / name
        if not path.is_file():
            raise _unavailable(name, path, "there is no such file")
        if source["sha256"] and file_digest(path) != source["sha256"]:
            raise _unavailable(name, path, _WRONG_CHECKSUM)
        return path

    urls = [f"{mirror.rstrip('/')}/{quote(name)}"] if mirror else source["urls"]
    # Without a checksum, one address's file must not pass for another's.
    path = cache_folder() / "downloads" / ("" if source["sha256"] else digest(urls)[:16]) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    with FileLock(path.with_name(f"{path.name}.lock")):
        for url in urls:
            if not (failure := _download(url, source["sha256"], path)):
                return path
            failures.append(failure)
    raise _unavailable(name, urls[0], failures[0])


def _download(url: str, sha256: str | None, path: Path) -> str | None:
    """Why the download failed, if it did. Pooch moves a file into place only once it is right."""
    import pooch
    import requests

    try:
        with log_level(logging.WARNING, pooch.get_logger()):
            pooch.retrieve(url, sha256, path.name, path.parent, progressbar=sys.stderr.isatty())
    except requests.HTTPError as error:
        return f"the server answered {error.response.status_code}"
    except requests.exceptions.ChunkedEncodingError:
        return "the download was cut off"
    except requests.RequestException:
        return "the server cannot be reached"
    except ValueError:
        return _WRONG_CHECKSUM
    return None


def _unavailable(name: str, address: str | Path, reason: str) -> HetlabError:
    public = sources()[name]["urls"][0]
    published = "" if address == public else f" It is published at {public}."
    return HetlabError(
        f"Could not get {name} from {address}: {reason}.{published} "
        f"Set HETLAB_MIRROR to a folder or URL that holds {name}."
    )
