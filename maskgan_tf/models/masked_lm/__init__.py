"""The pretrained family: MaskGAN on a published masked language model, such as BERT."""
