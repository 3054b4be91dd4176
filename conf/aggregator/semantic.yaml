name: semantic
