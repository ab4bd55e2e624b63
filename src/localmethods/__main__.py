"""Lets `python -m localmethods` stand for the command."""

from localmethods.cli import main

if __name__ == "__main__":
    main()
