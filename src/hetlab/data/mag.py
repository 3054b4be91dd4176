"""`dataset=ogbn_mag`: the Open Graph Benchmark's archive, read by PyG's loader."""

import warnings
import zipfile
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from hetlab.data.benchmarks import Benchmark
from hetlab.data.cache import cache_folder
from hetlab.data.prepare import PygGraph, add_reverse
from hetlab.errors import HetlabError


class MagBenchmark(Benchmark):
    """`files` is OGB's mag.zip, which holds the official split by year."""

    def inputs(self) -> object:
        # Said here, since the checksum already needs the download.
        if not find_spec("pandas"):
            raise HetlabError("PyG reads ogbn_mag with pandas. Install it: pip install pandas")
        return super().inputs()

    def read_graph(self, paths: list[Path]) -> PygGraph:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache_folder(), prefix="unpacking-") as root:
            try:
                data = _read_archive(paths[0], Path(root))
            except (zipfile.BadZipFile, FileNotFoundError) as error:
                raise HetlabError(f"{paths[0]} is not a whole copy of OGB's mag.zip.") from error
        for relation in data.edge_types:
            add_reverse(data, relation)
        return data


def _read_archive(path: Path, root: Path) -> PygGraph:
    from torch_geometric.datasets import OGB_MAG

    class Unpacked(OGB_MAG):
        def download(self) -> None:
            with zipfile.ZipFile(path) as archive:
                # Nothing from mag/processed, where PyG would unpickle it.
                tables = [name for name in archive.namelist() if name.endswith(".csv.gz")]
                archive.extractall(root, tables)
            (root / "mag/split").rename(root / "mag/raw/split")

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return Unpacked(str(root))[0]
