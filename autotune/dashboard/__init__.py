"""Pages for reviewing studies. `server` and `report` deliver the same `views`, live or as one file."""
