import sys

from stack2_assets.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
