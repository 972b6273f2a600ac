"""Import a trained classifier as the starting model of a project: an export, or timm, torchvision or transformers."""
