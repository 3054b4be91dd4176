"""Tables with one planted cause: an account is a fraud if one of its devices has a high `risk`.

The shops that it visits, and every other column, are noise.
"""

import csv
import random

from tests.support.tables import write

GRAPH = """
nodes:
  account: {file: accounts.csv, id: account, numeric: age, categorical: region}
  device: {file: devices.csv, id: device, numeric: [weight, risk], categorical: colour}
  shop: {id: shop}
edges:
  - {name: used_by, file: devices.csv, from: device, to: account}
  - {name: visited_by, file: visits.csv, from: shop, to: account}
target: {node: account, label: status, split: fold}
"""


def planted_rows(accounts=200, seed=0, prefix="a"):
    """Every fourth account is a fraud. Its risky device has the id ACCOUNT-risky."""
    draw = random.Random(seed)
    rows = {"accounts": [], "devices": [], "visits": []}
    for number in range(accounts):
        account, fraud = f"{prefix}{number}", number % 4 == 0
        rows["accounts"].append(
            {
                "account": account,
                "age": draw.randint(18, 80),
                "region": draw.choice(["north", "south"]),
                "status": "fraud" if fraud else "honest",
                "fold": ["train", "train", "train", "val", "test"][number % 5],
            }
        )
        risky = draw.randrange(4) if fraud else None
        rows["devices"] += [
            {
                "device": f"{account}-{'risky' if slot == risky else slot}",
                "account": account,
                "weight": round(draw.gauss(0, 1), 3),
                "risk": round(draw.gauss(30 if slot == risky else 0, 1), 3),
                "colour": draw.choice(["red", "blue"]),
            }
            for slot in range(4)
        ]
        shops = draw.sample(range(8), 2)
        rows["visits"] += [{"account": account, "shop": f"{prefix}-shop{shop}"} for shop in shops]
    return rows


def write_planted(folder, rows=None, graph=GRAPH):
    tables = {
        name: [list(each[0]), *(list(row.values()) for row in each)]
        for name, each in (rows or planted_rows()).items()
    }
    return write(folder, graph=graph, **tables) / "graph.yaml"


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def by_id(table, column="account"):
    return dict(zip(table[column], table.array.tolist(), strict=True))
