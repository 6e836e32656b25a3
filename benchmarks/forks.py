from tests.forks import failed_children as failed_children
