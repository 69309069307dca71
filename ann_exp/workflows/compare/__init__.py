"""The steps of `compare`: find what differs between searches, and compare their scores."""
