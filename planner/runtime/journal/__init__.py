"""The write-ahead journal: its entries, their encryption, and the SQLite store."""
