"""``python -m factorcorr``."""

from factorcorr.cli import main

if __name__ == "__main__":
    main(prog_name="factorcorr")
