"""`python -m genstory`."""

from genstory.cli import main

if __name__ == "__main__":
    main()
