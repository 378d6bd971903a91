"""Customers without a contract, from a log of their orders."""
