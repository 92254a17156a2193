"""A corpus run's results for people to read: in the terminal, in the page, and as a file to share."""
