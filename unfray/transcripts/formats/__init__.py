"""One module for each format that is only read. Each takes out of its records what it uses: see `account.py`."""
