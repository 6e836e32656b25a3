"""Reading judgements, clicks, query logs and labelled data sets."""
