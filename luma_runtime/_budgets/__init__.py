"""Budgets: the rules of admission, and the ledgers that keep the figures."""
