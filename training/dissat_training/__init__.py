"""Training and evaluation of the models that `dissat` runs."""
