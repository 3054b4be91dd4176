# Your own folder of node.dat, link.dat and label.dat; label.dat.test and info.dat are optional.
_target_: hetlab.data.hgb_folder.HgbFolder
name: hgb
path: ???
split: default
