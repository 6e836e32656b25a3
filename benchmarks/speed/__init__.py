"""How long a call takes, beside other re-rankers and other checkouts."""
