"""The models: one file per family, each a LightningModule on `base.NodeModel`."""
