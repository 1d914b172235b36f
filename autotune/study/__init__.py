"""A study: the search loop, its ending, and the database that records both."""
