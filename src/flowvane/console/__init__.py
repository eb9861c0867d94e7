"""The web pages in which an analyst works through a store."""
