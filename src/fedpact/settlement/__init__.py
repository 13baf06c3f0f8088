"""Money: what each owner is owed, the ledger that it follows from, and the check of both."""
