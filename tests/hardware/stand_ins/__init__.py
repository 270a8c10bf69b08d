"""Stand-ins for a card, its tools and its loads, with which `test_check.py` tests `check`."""
