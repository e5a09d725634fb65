"""Times training over a grid of sizes, beside the peers and the arithmetic limit."""
