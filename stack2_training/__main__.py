import sys

from stack2_training.cli import main

if __name__ == "__main__":
    sys.exit(main())
