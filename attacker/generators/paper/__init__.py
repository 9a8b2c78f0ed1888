"""The paper preset: a seq2seq autoencoder, fine-tuned with REINFORCE (Wong, 2017)."""
