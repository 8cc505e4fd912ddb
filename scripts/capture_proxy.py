#!/usr/bin/env python3
"""Start the capture proxy from a checkout. It is `replayer record`, and takes the same arguments."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    from replayer.cli import main

    try:
        raise SystemExit(main(["record", *sys.argv[1:]]))
    except ModuleNotFoundError as error:
        print(
            f"replayer: {error.name} is not installed. Run `pip install '.[record]'` in the checkout.", file=sys.stderr
        )
        raise SystemExit(2) from None
