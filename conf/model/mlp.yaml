_target_: hetlab.models.mlp.MLP
name: mlp
layers: 2
hidden: 64
feature_dropout: 0.1 # on the raw features
dropout: 0.1 # after each layer
lr: 0.005
weight_decay: 5e-5
class_balance: 0 # weigh each class by its frequency to the power of minus this
