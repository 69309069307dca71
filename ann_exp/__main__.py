"""The entry point of `python -m ann_exp`."""

from ann_exp.cli import main

main()
