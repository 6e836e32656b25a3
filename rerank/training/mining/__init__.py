"""Making training groups from documents and questions."""
