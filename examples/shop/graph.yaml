# A made-up shop. `python examples/shop/generate.py` writes its tables beside this file.
nodes:
  customer:
    file: customers.csv
    id: customer_id
    numeric: [age]
    categorical: [region]
    datetime: [joined]
  order:
    file: orders.csv
    id: order_id
    numeric: [quantity]
    datetime: [placed]
  product:
    file: products.csv
    id: product_id
    numeric: [price]
    categorical: [department]
    text: [description]
  store: {id: store_id} # known only from the edges
edges:
  # Without a file, each order links to the customer and the product that its own row names.
  - {name: placed_by, from: order, to: customer}
  - {name: of, from: order, to: product}
  - {name: visits, file: visits.csv, from: customer, to: store}
target:
  node: customer
  label: segment # empty for a fifth of the customers: those are the ones to predict
