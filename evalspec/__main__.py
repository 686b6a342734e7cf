import sys

from evalspec.cli import program

if __name__ == "__main__":
    sys.exit(program())
