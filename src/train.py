"""The same program as `hetlab train`."""

import sys

from hetlab.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
