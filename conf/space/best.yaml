hidden: [32, 64, 128]
averaging: [0.8, 0.9, 0.97]
member_patience: [40, 80]
