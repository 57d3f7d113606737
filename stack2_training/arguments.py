"""Options that `stack2` and `python -m stack2_training` share. Quick to import, for `--help`."""

import argparse
from typing import get_args

from stack2_training.presets import Stage


def add_train_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stage", choices=get_args(Stage), default="base", help="default: base")
    parser.add_argument("--dry-run", action="store_true", help="print the plan and train nothing")
    parser.add_argument("--json", action="store_true", help="print the plan or result as JSON")


def add_generate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", help="the code so far, or - to read it from standard input")
    parser.add_argument("--suffix", help="the code after the gap: fill in the middle")
    parser.add_argument("--path", help="a file path to show the model first")
    parser.add_argument("--max-new-tokens", type=int, default=128, help="default: 128")
    parser.add_argument("--temperature", type=float, default=0.0, help="0, the default, is greedy")
    parser.add_argument("--top-p", type=float, default=0.95, help="default: 0.95")
    parser.add_argument("--seed", type=int, default=0, help="for sampling; default: 0")
    parser.add_argument("--json", action="store_true", help="print the text and settings as JSON")
