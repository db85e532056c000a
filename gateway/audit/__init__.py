"""The append-only log: its secrets, its entries, and the tree and checkpoints over them."""
