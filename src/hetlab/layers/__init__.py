"""The parts that models are made of: projections, convolutions and aggregators."""
