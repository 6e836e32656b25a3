"""How well hits are ordered."""
