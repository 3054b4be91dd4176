_target_: mag.MagLike
name: mag_like
scale: 1.0
split: default
