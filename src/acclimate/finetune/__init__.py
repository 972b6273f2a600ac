"""Fine-tune the backbone: one trainer, with the SDM paper's recipe and with self-training on a budget."""
