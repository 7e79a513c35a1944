"""Fine-tunes a causal language model to give the bot's turns."""
