"""Quality on the public test sets, beside untrained baselines."""
