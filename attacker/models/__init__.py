"""Loading pretrained models, and choosing the device that they run on."""
