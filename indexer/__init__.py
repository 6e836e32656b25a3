"""The first stage: corpus readers, records and the two index backends."""
