"""The ledger, and the payouts, flags and statements that follow from it."""
