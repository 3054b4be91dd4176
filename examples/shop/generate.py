"""Write a small, made-up shop as CSV files beside its graph.yaml.

    python examples/shop/generate.py [FOLDER] [--seed N] [--customers N]

A customer's segment shows mostly in what they order, and only faintly in their own columns.
Another seed gives other customers of the same shop, to try `hetlab predict` on.
"""

import argparse
import csv
import random
import shutil
from datetime import date, timedelta
from pathlib import Path

HERE = Path(__file__).resolve().parent
GOODS = {
    "cook": ("kitchen", ["pan", "knife", "whisk", "kettle", "grater"]),
    "gardener": ("garden", ["spade", "hose", "rake", "planter", "shears"]),
    "hiker": ("outdoor", ["tent", "boots", "compass", "rucksack", "stove"]),
}
SHARES = {"cook": 0.5, "gardener": 0.3, "hiker": 0.2}
MEAN_AGE = {"cook": 42, "gardener": 48, "hiker": 36}
LOYALTY = 0.75
"""The share of a customer's orders that come from their segment's department."""


def products() -> list[dict]:
    rng = random.Random(0)
    return [
        {
            "product_id": f"{department[0].upper()}{thing[:3].upper()}-{size[0].upper()}{grade}",
            "department": department,
            "price": round(rng.lognormvariate(3, 0.8), 2),
            "description": f"{size} {rng.choice(['steel', 'light', 'classic'])} {thing}",
        }
        for department, things in GOODS.values()
        for thing in things
        for size in ("small", "large")
        for grade in (1, 2)
    ]


def shop(count: int, seed: int) -> dict[str, list[dict]]:
    rng = random.Random(seed)
    catalogue = products()
    customers, orders, visits = [], [], []
    for number in range(count):
        customer = f"{seed}{number:05d}"
        (segment,) = rng.choices(list(SHARES), list(SHARES.values()))
        joined = date(2022, 1, 1) + timedelta(rng.randrange(900))
        customers.append(
            {
                "customer_id": customer,
                "age": max(18, round(rng.gauss(MEAN_AGE[segment], 12))) if number % 10 else "",
                "region": rng.choice(["north", "east", "south", "west"]),
                "joined": joined,
                "segment": segment if rng.random() < 0.8 else "",
            }
        )
        favourites = [each for each in catalogue if each["department"] == GOODS[segment][0]]
        for _ in range(rng.randint(2, 8)):
            product = rng.choice(favourites if rng.random() < LOYALTY else catalogue)
            orders.append(
                {
                    "order_id": len(orders) + 1,
                    "customer_id": customer,
                    "product_id": product["product_id"],
                    "quantity": rng.randint(1, 4),
                    "placed": joined + timedelta(rng.randrange(200)),
                }
            )
        for store in rng.sample(range(12), rng.randint(1, 2)):
            visits.append({"customer_id": customer, "store_id": f"S{store}"})
    return {"customers": customers, "products": catalogue, "orders": orders, "visits": visits}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=HERE)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--customers", type=int, default=1000)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name, rows in shop(given.customers, given.seed).items():
        with (given.folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    spec = given.folder / "graph.yaml"
    if not spec.exists():
        shutil.copy(HERE / "graph.yaml", spec)
    print(f"Wrote the shop. Next: hetlab train dataset=tables dataset.path={spec}")


if __name__ == "__main__":
    main()
