"""What all models share: bundles, the runtime, and text as the graphs take it."""
