"""Steps, keys, the store, environments and running. Knows nothing of models."""
