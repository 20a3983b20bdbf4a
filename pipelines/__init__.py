"""Item pipelines, one for each kind of document."""
