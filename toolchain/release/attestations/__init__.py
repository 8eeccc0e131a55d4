"""What went into a bundle, in the formats that supply-chain tools read."""
